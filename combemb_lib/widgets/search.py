"""Search with a query that is picked or uploaded, and see why each result came back."""

import io
from typing import Any

import numpy as np
import pandas as pd
from ipywidgets import Dropdown, IntSlider
from matplotlib.figure import Figure

from combemb_lib.backbones import DINOV2
from combemb_lib.datasets import PHOTO_SHAPE, Dataset, Split, decode, frozen_features, why_unreadable
from combemb_lib.datasets.loading import NAMES
from combemb_lib.plots.images import pictures_of, plot_digit_agreement
from combemb_lib.widgets.upload import Upload
from combemb_lib.widgets.view import Explorer

_SUBCODES_SHOWN = 36
_CLASSES_NAMED = 3  # of a meta-class


def search_explorer(model: Any, data: Dataset, split: Split, k: int = 10) -> Explorer:
    """Search the unlabelled rows with a fitted code method.

    Under the results, each subcode is named by the seen classes whose labelled images mostly have the query's value.
    A query can be uploaded if the inputs are images, or the DINOv2 features of one of the kit's data sets.
    """
    database = np.random.default_rng(0).permutation(split.unlabelled)  # or ties would come in the order of the classes
    index, pictures = model.build_index(data.inputs[database]), pictures_of(data)
    stored, names = index.digits, np.array([*data.class_names, "?"])  # so that the label -1 reads "?"
    labelled = pd.DataFrame(model.encode(data.inputs[split.labelled]), index=data.labels[split.labelled])
    queries = {int(label): split.query[data.labels[split.query] == label] for label in split.novel}
    queries = {label: rows for label, rows in queries.items() if len(rows)}

    def draw(label: int, position: int, upload: tuple[str, bytes] | None = None) -> tuple[Figure | None, str]:
        if upload:
            title, content = upload
            try:
                picture = decode(io.BytesIO(content), data.inputs.shape[1:] if on_images else PHOTO_SHAPE)
            except Exception as error:  # Pillow's decoders raise many kinds on damaged files
                return None, f"Cannot read {title}: {why_unreadable(error)}."
            query = picture[None] if on_images else frozen_features(picture[None], DINOV2, model.device)
        else:
            position %= len(queries[label])
            row = int(queries[label][position])
            query, picture, title = data.inputs[row][None], pictures[row], f"{names[label]}, image {position}"
        code, found = model.encode(query)[0], index.search(query, k)[1][0]
        rows, agreement = database[found], stored[found] == code
        mostly = (labelled == code).groupby(level=0).mean() >= 0.5  # (seen classes, M)
        alike = [names[mostly.index[mostly[m]]] for m in mostly.columns[:_SUBCODES_SHOWN]]
        relevant = None if upload or (data.labels[rows] < 0).any() else data.labels[rows] == label
        meanings, captions = list(map(_like, alike)), list(names[data.labels[rows]])
        figure = plot_digit_agreement(picture, pictures[rows], agreement[:, : len(alike)], meanings, relevant, captions)
        shared = agreement.sum(axis=1).mean()
        return figure, f"Query: {title}. Its results share {shared:.1f} of its {len(code)} subcodes on average."

    controls: dict[str, Any] = {
        "label": Dropdown(options=[(str(names[label]), label) for label in queries], description="novel class"),
        "position": IntSlider(0, 0, max(map(len, queries.values())) - 1, description="image", continuous_update=False),
    }
    on_images = data.inputs.ndim == 4
    if on_images or (data.name in NAMES and data.pictures is not None):
        button = Upload()
        for picker in controls.values():
            picker.observe(lambda _change: button.set_trait("value", None), "value")
        controls["upload"] = button
    return Explorer("search-explorer", draw, **controls)


def _like(names: np.ndarray) -> str:
    more = f" +{len(names) - _CLASSES_NAMED}" if len(names) > _CLASSES_NAMED else ""
    return f"like {', '.join(names[:_CLASSES_NAMED]) or 'no seen class'}{more}"
