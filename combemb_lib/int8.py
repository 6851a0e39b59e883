"""DINOv2 with 8-bit matrix products, on ONNX Runtime, whose integer kernels cover x86 and ARM on every system.

The graph is written straight from timm's weights, which takes a fraction of a second where an export takes many.
Stored models rely on these exact roundings: another scheme needs another backbone name.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

LARGEST_WEIGHT = 63  # x86 without VNNI adds two products in 16 bits, and 2 * 255 * 63 just fits
BLOCK = 16  # channels that are rotated together
_CONTRIB = "com.microsoft"  # ONNX Runtime's own operators


class Int8Transformer(nn.Module):
    """The class token of one of timm's DINOv2 models, for standardised (B, 3, H, W) images. It cannot be trained.

    It runs on the CPU wherever the images are, so that a stored model answers alike on a machine with a GPU.
    Activations are rounded to a scale that depends on all of them, so each image goes through alone, on one thread.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when it is imported
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(_translate(model), options, ["CPUExecutionProvider"])

    def forward(self, images: Tensor) -> Tensor:
        inputs = [{"image": image[None]} for image in images.cpu().contiguous().numpy()]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            outputs = pool.map(lambda one: self.session.run(None, one)[0], inputs)
        return torch.from_numpy(np.concatenate(list(outputs))).flatten(1).to(images.device)


class _Graph:
    """An ONNX graph under construction. Each method adds nodes, and returns the name of their output."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str | Tensor | list[int], **attributes: Any) -> str:
        from onnx.helper import make_node

        output = f"node {len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(make_node(operator, names, [output], **attributes))
        return output

    def linear(self, tokens: str, layer: nn.Linear, gain: Tensor | float = 1.0) -> str:
        """`gain * layer(tokens)` in integers, with one scale for each output's weights.

        A few large channels would leave the others hardly any levels. So inputs and weights get the same rotation,
        which evens out each block of channels and leaves their product unchanged (as in QuaRot, arXiv 2404.00456).
        """
        from scipy.linalg import hadamard

        rotation = torch.from_numpy(hadamard(BLOCK) / BLOCK**0.5).float()
        blocks = self.add("MatMul", self.add("Reshape", tokens, [-1, BLOCK]), rotation)
        tokens = self.add("Reshape", blocks, [1, -1, layer.in_features])
        # In float64 these sums are exact, so that every machine rounds the weights alike.
        weights = (layer.weight.double().reshape(-1, BLOCK) @ rotation.double()).float().view_as(layer.weight)

        scales = weights.abs().amax(1).clamp_min(1e-12) / LARGEST_WEIGHT
        integers = (weights.T / scales).round().to(torch.int8)
        return self.add(
            "DynamicQuantizeMatMul", tokens, integers, gain * scales, "", gain * layer.bias, domain=_CONTRIB
        )

    def norm(self, tokens: str, layer: nn.LayerNorm) -> str:
        return self.add("LayerNormalization", tokens, layer.weight, layer.bias, epsilon=layer.eps)

    def class_token(self, tokens: str) -> str:
        return self.add("Gather", tokens, [0], axis=1)

    def serialise(self, output: str) -> bytes:
        from onnx import TensorProto, helper

        first, last = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("image", output))
        graph = helper.make_graph(self.nodes, "transformer", first, last, self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, ir_version=9, opset_imports=versions).SerializeToString()

    def _constant(self, value: Tensor | list[int]) -> str:
        from onnx.numpy_helper import from_array

        name = f"constant {len(self.constants)}"
        self.constants.append(from_array(torch.as_tensor(value).detach().numpy(), name))
        return name


@torch.no_grad()
def _translate(model: Any) -> bytes:
    graph, patcher, width = _Graph(), model.patch_embed.proj, model.embed_dim
    patches = graph.add("Conv", "image", patcher.weight, patcher.bias, strides=patcher.stride)
    patches = graph.add("Transpose", graph.add("Reshape", patches, [1, width, -1]), perm=[0, 2, 1])
    tokens = graph.add("Add", graph.add("Concat", model.cls_token, patches, axis=1), model.pos_embed)

    for block in model.blocks:
        projected = graph.linear(graph.norm(tokens, block.norm1), block.attn.qkv)
        query, key, value = (graph.add("Slice", projected, [n * width], [(n + 1) * width], [2]) for n in range(3))
        if block is model.blocks[-1]:  # nothing reads the other tokens after this
            query, tokens = graph.class_token(query), graph.class_token(tokens)
        attended = graph.add("MultiHeadAttention", query, key, value, num_heads=block.attn.num_heads, domain=_CONTRIB)
        tokens = graph.add("Add", tokens, graph.linear(attended, block.attn.proj, block.ls1.gamma))
        hidden = graph.add("Gelu", graph.linear(graph.norm(tokens, block.norm2), block.mlp.fc1), domain=_CONTRIB)
        tokens = graph.add("Add", tokens, graph.linear(hidden, block.mlp.fc2, block.ls2.gamma))
    return graph.serialise(graph.norm(tokens, model.norm))
