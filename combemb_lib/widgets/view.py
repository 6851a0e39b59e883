"""What the widgets share: a picture that follows its controls, and errors that are seen."""

import html
from collections.abc import Callable
from typing import Any

import ipywidgets
from matplotlib.figure import Figure

from combemb_lib.plots.style import png_bytes


class Explorer(ipywidgets.VBox):
    """Controls above a picture and a line of text, which `draw(**values of the controls)` returns.

    `name` becomes a CSS class. `extras` are shown beside the controls, but not passed to `draw`.
    `figure` is the figure on show, which stays when `draw` returns None in its place. `text` is the line on show.
    """

    def __init__(
        self, name: str, draw: Callable[..., tuple[Figure | None, str]], *extras: ipywidgets.Widget, **controls: Any
    ) -> None:
        self.draw, self.controls = draw, controls
        self.picture = ipywidgets.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        self.caption = ipywidgets.HTML()
        row = ipywidgets.HBox([*controls.values(), *extras], layout={"flex_flow": "row wrap"})
        super().__init__([row, self.caption, self.picture])
        self.add_class(name)
        for control in controls.values():
            if control.has_trait("style"):
                control.style.description_width = "initial"
            control.observe(self.refresh, "value")
        self.refresh()

    def refresh(self, _change: object = None) -> None:
        """Draw again. An error is shown as well as raised, since Jupyter sends a callback's errors to its log."""
        self.say("Working…")
        try:
            figure, text = self.draw(**{name: control.value for name, control in self.controls.items()})
            if figure is not None:
                self.figure, self.picture.value = figure, png_bytes(figure)
        except Exception as error:
            self.say(f"{type(error).__name__}: {error}")
            raise
        self.say(text)

    def say(self, text: str) -> None:
        self.text, self.caption.value = text, as_text(text)


def as_text(text: str) -> str:
    """HTML that shows `text` as it is. MathJax leaves a code element alone, dollar signs included."""
    return f'<code style="font: inherit; white-space: pre-wrap">{html.escape(text)}</code>'
