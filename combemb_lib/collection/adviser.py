"""A `Sorter` that follows a catalogue's decisions, and speaks in names."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import count

import numpy as np

from combemb_lib import storage
from combemb_lib.collection.catalogue import Catalogue, State
from combemb_lib.collection.sheets import Line
from combemb_lib.collection.sorter import Sorter, Space
from combemb_lib.datasets.names import name_key
from combemb_lib.identity import identity_of

SPACE_FILE = "neighbours.cache"


class Adviser:
    """`embed` gives the (N, D) features of the catalogue's rows. It is called when advice is first needed."""

    def __init__(self, catalogue: Catalogue, embed: Callable[[], np.ndarray]) -> None:
        self.catalogue, self._embed = catalogue, embed
        self._known: State | None = None

    @cached_property
    def features(self) -> np.ndarray:
        return self._embed()

    @property
    def sorter(self) -> Sorter:
        """The sorter, with every decision made so far."""
        with self.catalogue.store.lock:
            if (state := self.catalogue.state) is not self._known:
                self._sorter.restore(state.y, state.unticked, state.discarded, state.rejected)
                self._known = state
            return self._sorter

    def proposals(self) -> dict[str, np.ndarray]:
        """{"new 1": rows, ...}: the groups that have no name yet."""
        return self.name_groups(self.sorter.groups())

    def name_groups(self, groups: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Number `groups` in turn, passing over the names that are in use as labels."""
        taken = set(map(name_key, self.catalogue.class_sizes()))
        return dict(zip((name for number in count(1) if (name := f"new {number}") not in taken), groups, strict=False))

    def suggestions(self) -> tuple[np.ndarray, np.ndarray]:
        """(N,) each row's label, suggested name or proposal, else ""; and (N,) the confidence in it."""
        sorter = self.sorter
        names = self.catalogue.spell(sorter.suggestions)
        for name, rows in self.proposals().items():
            names[rows] = name
        return names, np.where(names == "", 0, sorter.confidence)

    def lines(self, suggestions: tuple[np.ndarray, np.ndarray] | None = None) -> list[Line]:
        """A line for each file that is not discarded. A labelled file's suggestion is its label."""
        catalogue, (names, confidence) = self.catalogue, suggestions or self.suggestions()
        files = catalogue.kept_files()
        labels, rows = catalogue.labels_of_files()[files], catalogue.row_of_file[files]
        names, confidence = np.where(labels == "", names[rows], labels), np.where(labels == "", confidence[rows], 1)
        return list(map(Line, files.tolist(), labels, names, confidence.tolist()))

    def suspects(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows whose labels are probably wrong, a better name for each, and its chance; less those ruled out."""
        rows, better, chance = self.sorter.suspects()
        unticked, stride = self.catalogue.state.unticked, len(self.catalogue.names)
        is_open = ~np.isin(rows * stride + better, unticked @ [stride, 1])
        return rows[is_open], self.catalogue.spell(better[is_open]), chance[is_open]

    @cached_property
    def _sorter(self) -> Sorter:
        """What is costly to work out from the features is kept in the results folder."""
        path = self.catalogue.store.path.with_name(SPACE_FILE)
        key = identity_of(Space, self.features)
        with suppress(OSError, ValueError):
            stored_key, space = storage.load(path, "neighbours")
            if stored_key == key:
                return Sorter(self.features, space=space)
        sorter = Sorter(self.features)
        with suppress(OSError):
            storage.save(path, "neighbours", (key, sorter.space))
        return sorter
