"""The widget that `Collection.review` returns. widget.js draws its pages and sends back what she does."""

import base64
import io
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from PIL import ExifTags, Image

from combemb_lib.collection.grid.review import Review
from combemb_lib.datasets import ImageFiles, decode
from combemb_lib.datasets.decoding import open_image

ENLARGED_SIDE = 1600


class Grid(anywidget.AnyWidget):
    """A page of thumbnails with a name on offer. Press ? in it for the keys."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    page = traitlets.Dict(read_only=True).tag(sync=True)

    def __init__(self, review: Review, files: ImageFiles) -> None:
        super().__init__()
        self.review, self._files = review, files
        self._draw()
        self.on_msg(lambda _, message, __: self.receive(**message))

    def __repr__(self) -> str:
        return "The grid appears here in a running notebook."

    def receive(self, action: str, **arguments: Any) -> None:
        if action == "enlarge":
            self.send({"row": arguments["row"], **self._picture(arguments["row"], enlarged=True)})
        else:
            self.review.act(action, **arguments)
            self._draw()

    def _draw(self) -> None:
        page = self.review.page
        self.set_trait("page", page | {"tiles": [tile | self._picture(tile["row"]) for tile in page["tiles"]]})

    def _picture(self, row: int, enlarged: bool = False) -> dict[str, Any]:
        """A thumbnail is the cached square of pixels, which the browser stretches back to the file's `aspect`."""
        file = self.review.catalogue.files[row]
        try:
            width, height = _upright_size(self._files.paths[file])
            scale = min(1, ENLARGED_SIDE / max(width, height))
            shape = max(1, round(height * scale)), max(1, round(width * scale)), 3
            pixels = decode(self._files.paths[file], shape) if enlarged else self._files[file]
        except (OSError, ValueError):  # it has been moved since the collection was opened
            return {"picture": "", "aspect": 1}
        return {"picture": _jpeg_address(pixels), "aspect": width / height}


def _upright_size(path: str) -> tuple[int, int]:
    with open_image(path) as image:
        lies_sideways = (
            Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) > 4
        )  # PNG's own would decode it all
        return image.size[::-1] if lies_sideways else image.size


def _jpeg_address(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
