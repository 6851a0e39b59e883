"""Fitting things into a figure of fixed width: panels, legends and names."""

import re
import textwrap
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from combemb_lib.plots.style import COLUMN, PAGE, plain, subplots


def panel_rows[Key: Sequence[Hashable]](keys: Sequence[Key]) -> list[list[Key]]:
    """`keys` in rows of three, or four. Those that start alike, such as one data set's lengths, stay together."""
    groups = [list(group) for _, group in groupby(keys, lambda key: key[0])]
    across = 4 if len(keys) == 4 or any(len(group) == 4 for group in groups) else 3
    rows: list[list[Key]] = [[]]
    for group in groups:
        for part in (group[start : start + across] for start in range(0, len(group), across)):
            if len(rows[-1]) + len(part) > across:
                rows.append([])
            rows[-1] += part
    return rows


def panels[Key: Sequence[Hashable]](
    keys: Sequence[Key], row_height: float, **options: Any
) -> tuple[Figure, list[list[tuple[Key, Axes]]]]:
    """A figure with an axes for each of `keys`, row by row. A single panel takes a column's width."""
    rows = panel_rows(keys)
    across = max(map(len, rows))
    width = PAGE if across > 1 else COLUMN
    figure, axes = subplots(len(rows), across, width, 0.25 + row_height * len(rows), squeeze=False, **options)
    for row, row_axes in zip(rows, axes, strict=True):
        for ax in row_axes[len(row) :]:
            ax.remove()
    return figure, [list(zip(row, row_axes, strict=False)) for row, row_axes in zip(rows, axes, strict=True)]


def panel_title(parts: Sequence[str], across: int) -> str:
    """A title on as many lines as one of `across` panels in a row needs."""
    lines = textwrap.wrap(", ".join(parts), {1: 40, 2: 50, 3: 36}.get(across, 26), max_lines=3, break_on_hyphens=False)
    return "\n".join(plain(line, len(line)) for line in lines)


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Add a legend with as few lines as fit the width, and make the figure that much taller."""
    for lines in range(1, len(labels) + 1):
        columns = -(-len(labels) // lines)
        spacing = {"columnspacing": 1.2, "borderpad": 0, "labelspacing": 0.3}
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns, **spacing | options)
        box = legend.get_window_extent()
        if box.width <= 0.98 * figure.bbox.width or columns == 1:
            return figure.set_figheight(figure.get_figheight() + box.height / figure.dpi + 0.08)
        legend.remove()


def short_names(names: Iterable[object], limit: int) -> list[str]:
    """Class names of about `limit` letters, with spaces for underscores. Different names stay different."""
    typed = [" ".join(str(name).split()) for name in names]
    spaced = {name: re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", name) for name in typed}
    shown = {name: _without_middle(text, limit) for name, text in spaced.items()}
    while clashing := [name for name in _clashing(shown) if shown[name] != name]:
        limit += 1
        for name in clashing:
            shown[name] = _without_middle(spaced[name], limit) if len(name) >= limit else name
    return [plain(shown[name], len(name)) for name in typed]


def _clashing(shown: dict[str, str]) -> list[str]:
    counts = Counter(text.replace("…", "") for text in shown.values())
    return [name for name, text in shown.items() if counts[text.replace("…", "")] > 1]


def _without_middle(text: str, limit: int) -> str:
    """Related classes tend to share their start and to differ at their end, so the end is kept, in whole words."""
    if len(text) <= limit:
        return text
    first, *rest = text.split()
    for start in range(1, len(rest)):
        if len(shorter := f"{first}… {' '.join(rest[start:])}") <= limit:
            return shorter
    head = 2 * limit // 5
    return f"{text[:head].rstrip()}…{text[head + 1 - limit :].lstrip()}"
