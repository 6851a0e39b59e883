"""Search with a query that is picked or uploaded, and see why each result came back."""

import io
from typing import Any

import numpy as np
from ipywidgets import Dropdown, FileUpload, IntSlider
from matplotlib.figure import Figure

from combemb_lib.datasets import Dataset, Split
from combemb_lib.datasets.images import decode, why_unreadable
from combemb_lib.experiments.codewords import class_codewords
from combemb_lib.plots.images import plot_digit_agreement
from combemb_lib.widgets.view import Explorer

_DIGITS_SHOWN = 36


def search_explorer(model: Any, data: Dataset, split: Split, k: int = 10) -> Explorer:
    """Search the unlabelled rows with a fitted code method. Uploads need a model that was fitted on images.

    A digit "groups" the seen classes whose labelled images mostly have the query's value there.
    """
    index = model.build_index(data.inputs[split.unlabelled])
    stored, names = index.digits, np.array([*data.class_names, "?"])  # so that the label -1 reads "?"
    codewords = class_codewords(model.encode(data.inputs[split.labelled]), data.labels[split.labelled], split.seen)
    queries = {int(label): split.query[data.labels[split.query] == label] for label in split.novel}
    queries = {label: rows for label, rows in queries.items() if len(rows)}
    classes = Dropdown(options=[(str(names[label]), label) for label in queries], description="novel class")
    images = IntSlider(0, 0, max(map(len, queries.values())) - 1, description="image", continuous_update=False)
    uploads = FileUpload(description="Upload", disabled=data.inputs.ndim != 4)

    def draw(label: int, position: int, upload: tuple[Any, ...]) -> tuple[Figure | None, str]:
        if upload:
            title = upload[0]["name"]
            try:
                query = decode(io.BytesIO(upload[0]["content"]), data.inputs.shape[1:])
            except Exception as error:  # Pillow's decoders raise many kinds on damaged files
                return None, f"Cannot read {title}: {why_unreadable(error)}."
        else:
            position %= len(queries[label])
            query, title = data.inputs[int(queries[label][position])], f"{names[label]}, image {position}"
        code, found = model.encode(query[None])[0], index.search(query[None], k)[1][0]
        rows, agreement = split.unlabelled[found], stored[found] == code
        groups = [", ".join(names[split.seen[codewords[:, m] == digit]]) for m, digit in enumerate(code)]
        meanings = [f"digit {m}: like {group or 'no seen class'}" for m, group in enumerate(groups[:_DIGITS_SHOWN])]
        relevant = None if upload or (data.labels[rows] < 0).any() else data.labels[rows] == label
        figure = plot_digit_agreement(
            query, data.inputs[rows], agreement[:, :_DIGITS_SHOWN], meanings, relevant, list(names[data.labels[rows]])
        )
        text = f"Query: {title}. Its results share {agreement.sum(1).mean():.1f} of its {len(code)} digits on average."
        return figure, text

    for picker in classes, images:
        picker.observe(lambda _change: uploads.set_trait("value", ()), "value")
    return Explorer("search-explorer", draw, label=classes, position=images, upload=uploads)
