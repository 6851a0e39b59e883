"""A progress bar and training curves that move while a model trains."""

from time import monotonic

import ipywidgets
from IPython.display import display

from combemb_lib.plots.style import png_bytes
from combemb_lib.plots.training import plot_training
from combemb_lib.training import Progress
from combemb_lib.widgets.view import as_text

_DRAWING_SHARE = 0.05  # of the time: the rest is left for training


class LiveCurves(ipywidgets.VBox):
    """Pass `callback=LiveCurves()` to `fit` or `run`. It appears when training starts, so a cached run has none."""

    def __init__(self) -> None:
        self.bar, self.status = ipywidgets.IntProgress(), ipywidgets.HTML()
        self.picture = ipywidgets.Image(layout={"max_width": "100%", "align_self": "flex-start", "display": "none"})
        super().__init__([ipywidgets.HBox([self.bar, self.status]), self.picture])
        self.add_class("live-curves")
        self._next_drawing: float | None = None

    def __call__(self, progress: Progress) -> None:
        now = monotonic()
        if self._next_drawing is None:
            self._next_drawing = now + 1
            display(self)
        self.bar.max, self.bar.value = progress.steps, progress.step
        self.status.value = as_text(
            f"{progress.stage} stage: step {progress.step:,} of {progress.steps:,}, on {progress.device}"
        )
        if now >= self._next_drawing or (progress.step == progress.steps and self.picture.value):
            self.picture.value = png_bytes(plot_training(progress.history))
            self.picture.layout.display = None
            self._next_drawing = now + (monotonic() - now) / _DRAWING_SHARE
