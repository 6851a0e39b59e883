"""The cluster reviewer: look at each proposed class, then name it or reject it."""

from pathlib import Path

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from combemb_lib.collection import Round
from combemb_lib.plots.proposals import plot_group
from combemb_lib.widgets.view import Explorer

SHOWN = 20


class ClusterReviewer(Explorer):
    """Name a proposed class, or only its surest part, or reject it. Two groups given one name become one class.

    Every decision is saved at once, in the sheet `saved`, which the next round takes as its corrections.
    `decisions` maps a proposal to (its name, the rows named); a rejected one has the name "".
    """

    def __init__(self, result: Round) -> None:
        if not result.new_classes:
            raise ValueError("This round proposed no new classes. If you expect some, give `n_classes`.")
        self.result = result
        self.decisions: dict[str, tuple[str, np.ndarray]] = {}
        self.saved: Path | None = None
        self.group = ipywidgets.Dropdown(options=result.new_classes, description="Proposal")
        self.share = ipywidgets.IntSlider(100, min=10, step=10, description="Surest %", continuous_update=False)
        self.name = ipywidgets.Text(placeholder="A new or an existing class's name")
        self.accept = ipywidgets.Button(description="Name", button_style="primary")
        self.reject = ipywidgets.Button(description="Reject")
        self.accept.on_click(lambda _: self._accept())
        self.reject.on_click(lambda _: self._decide(""))
        actions = ipywidgets.HBox([self.name, self.accept, self.reject])
        super().__init__("cluster-reviewer", self._draw, actions, group=self.group, share=self.share)

    def _chosen(self, limit: int | None = None) -> np.ndarray:
        return self.result.members(self.group.value, limit, self.share.value / 100)

    def _draw(self, group: str, share: int) -> tuple[Figure, str]:
        chosen, size = self._chosen(), len(self.result.members(group))
        lines = [f"{group}: {len(chosen)} of {size} images chosen; {min(SHOWN, len(chosen))} shown, surest first."]
        if self.saved:
            made = [
                f"{proposal} is {name} ({len(rows)} images)" if name else f"{proposal} is rejected"
                for proposal, (name, rows) in self.decisions.items()
            ]
            lines += ["; ".join(made) + ".", f"Saved. Next round, set corrections to {self.saved}"]
        return plot_group(self.result, self._chosen(SHOWN), captions=False), "\n".join(lines)

    def _accept(self) -> None:
        if name := " ".join(self.name.value.split()):
            self._decide(name)
        else:
            self.say("Type a name for these images first.")

    def _decide(self, name: str) -> None:
        decisions = self.decisions | {self.group.value: (name, self._chosen())}
        names = {row: label for label, rows in decisions.values() for row in rows.tolist()}
        try:
            self.saved = self.result.save_review(names, [group for group, (label, _) in decisions.items() if not label])
        except (OSError, ValueError) as error:
            self.say(f"Not saved: {error}")
            return
        self.decisions, self.name.value = decisions, ""
        undecided = (group for group in self.result.new_classes if group not in decisions)
        before = self.group.value
        self.group.value = next(undecided, before)
        if self.group.value == before:
            self.refresh()
