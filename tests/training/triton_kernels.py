"""Build a method's CUDA kernels without a GPU: `python -m tests.training.triton_kernels combemb gpq@vgg ...`

Inductor writes Triton kernels for each stage's step, and Triton builds them for an A100. That shows that they build,
not that they compute rightly. It patches private parts of torch, so it has a process of its own.
"""

import ast
import copy
import re
import runpy
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import triton
from functorch.compile import make_boxed_func
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.hints import DeviceProperties
from triton.backends.compiler import GPUTarget

from combemb_lib.methods import METHODS
from combemb_lib.training import Trainer
from combemb_lib.training.step import Step

A100 = DeviceProperties(
    "cuda", 0, 108, 80, major=8, regs_per_multiprocessor=2**16, max_threads_per_multi_processor=2048, warp_size=32
)
IMPORTS = """import triton, triton.language as tl
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
"""


class Generated(BaseException):
    """Inductor has written its kernels, and must not go on to load them."""


def kernels_of(function):
    """The source of each Triton kernel of `function`'s forward and backward passes."""
    sources, define = [], TritonScheduling.define_kernel

    def record(scheduling, source, *others):
        sources.append(source)
        return define(scheduling, source, *others)

    def generate(graph):
        graph.codegen()
        raise Generated

    def compile_pass(module, inputs, **options):
        with suppress(Generated):
            compile_fx_inner(copy.deepcopy(module), inputs, **options)
        return make_boxed_func(module.forward)

    with (
        torch._inductor.config.patch(cpu_backend="triton", fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
        patch.multiple("torch.utils._triton", triton_hash_with_backend=str, triton_backend=lambda: None),
        patch.object(DeviceProperties, "create", lambda _: A100),
        patch.object(TritonScheduling, "define_kernel", record),
        patch.object(GraphLowering, "compile_to_module", generate),
    ):
        torch.compiler.reset()
        backend = lambda module, inputs: compile_fx(module, inputs, inner_compile=compile_pass)  # noqa: E731
        torch.compile(function, backend=backend, dynamic=False)()["loss"].backward()
    return sources


def build(source):
    types = ast.literal_eval(re.search(r"'signature': ({.*?})", source)[1])
    definition = re.sub(r"def [\w.]+", "def kernel", source[source.index("@triton.jit\ndef ") :], count=1)
    with tempfile.TemporaryDirectory() as folder:  # Triton reads a kernel from its file
        (path := Path(folder) / "kernel.py").write_text(IMPORTS + definition)
        kernel = runpy.run_path(str(path))["kernel"]
        blocks = [name for name in kernel.arg_names if types.get(name, "constexpr") == "constexpr"]
        sizes = {name: 1 if name.endswith("numel") else 2 if name == "XBLOCK" else 16 for name in blocks}
        signature = types | dict.fromkeys(sizes, "constexpr")
        triton.compile(triton.compiler.ASTSource(kernel, signature, sizes), target=GPUTarget("cuda", 80, 32))


def check(case):
    """`case` is a method's name, for feature vectors, or `name@backbone`, for images and in bfloat16."""
    name, _, backbone = case.partition("@")
    X, sources = np.random.default_rng(0).integers(256, size=(60, 32, 32, 3), dtype=np.uint8), {}

    def collect(trainer, stage, checkpoint):
        trainer.history.append({})
        stage.network.train()
        stage.batches.load(0, 0)
        sources.update(dict.fromkeys(kernels_of(Step(stage.losses, stage.batches, stage.optimiser).forward)))

    model = METHODS[name](backbone=backbone or "auto", pretrained=False, batch_size=16, device="cpu")
    with (
        patch.object(Trainer, "train", collect),
        patch("combemb_lib.framework.neural.has_bfloat16", lambda _: bool(backbone)),
    ):
        model.fit(X if backbone else X[:, 0, :16, 0], np.where(np.arange(60) < 30, np.arange(60) % 7, -1))
    for source in sources:
        build(source)
    print(f"{case}: {len(sources)} kernels build", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        check(each)
