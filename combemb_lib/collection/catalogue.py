"""A collection's files and what has been decided about them. Nothing here looks at a picture."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from combemb_lib.checks import did_you_mean
from combemb_lib.collection.store import Store
from combemb_lib.datasets.files import UNWRITABLE
from combemb_lib.datasets.names import means_unlabelled, name_key, tidy_name

# The kinds of decision. Stores hold these words, so they are part of the format.
LABEL = "label"  # its value is a name, or "" for none, whatever the image's folder says
DISCARDED = "discarded"
REJECTED = "rejected"  # the image was in an unnamed group that is no class
NOT = "not "  # followed by a name that was unticked
SPARE_COPY = "spare copy "  # followed by the relative path of a discarded file that has an identical twin
YES = "yes"

Rows = Sequence[int] | np.ndarray


@dataclass(frozen=True)
class Changes:
    """What one step did to the labels: {path: name} for added and removed ones, {path: (old, new)} for changed ones."""

    added: dict[str, str] = field(default_factory=dict)
    changed: dict[str, tuple[str, str]] = field(default_factory=dict)
    removed: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def __repr__(self) -> str:
        return (
            f"{counted(len(self.added), 'label')} added, {len(self.changed):,} changed, {len(self.removed):,} removed"
        )


@dataclass(frozen=True, eq=False)
class State:
    """The decisions as of one step, in the form that a `Sorter` takes. Names are positions in `Catalogue.names`."""

    step: int
    y: np.ndarray
    unticked: np.ndarray
    discarded: np.ndarray
    rejected: np.ndarray

    @cached_property
    def is_kept(self) -> np.ndarray:
        return np.bincount(self.discarded, minlength=len(self.y)) == 0


class Catalogue:
    """Files with the same content are one image, and share a row. Rows go by content, so moving a file shifts none.

    paths, file_labels: (F,) each file, and the label that its folder or sheet gives it; "" for none.
    row_of_file: (F,) each file's row.
    images, files, given: (N,) each row's content hash, first file and label before any decision.
    names: every name met so far, in the order met.
    """

    def __init__(self, paths: Iterable[str], keys: Sequence[str], labels: Sequence[str], store: Store) -> None:
        self.paths, self.file_labels, self.store = np.array(paths, object), labels, store
        self.images = sorted(set(keys))
        self.row_of = {image: row for row, image in enumerate(self.images)}
        self.row_of_file = np.array([self.row_of[key] for key in keys])
        labelled_first = np.argsort([not label for label in labels], kind="stable")
        self.files = labelled_first[np.unique(self.row_of_file[labelled_first], return_index=True)[1]]
        self.given = [labels[file] for file in self.files.tolist()]
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._state: State | None = None

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def folder(self) -> str:
        """The beginning that all paths share, up to a separator."""
        shared = os.path.commonprefix(self.paths.tolist())
        return shared[: shared.rfind(os.sep) + 1]

    @cached_property
    def file_at(self) -> dict[str, int]:
        return {path: file for file, path in enumerate(self.paths)}

    def relative(self, file: int) -> str:
        return self.paths[file].removeprefix(self.folder).replace(os.sep, "/")

    @property
    def state(self) -> State:
        """The decisions now, whoever made them."""
        with self.store.lock:
            self.store.catch_up()
            if self._state is None or self._state.step != self.store.latest:
                self._state = self._read_state()
            return self._state

    def spell(self, numbers: np.ndarray) -> np.ndarray:
        """The names of `numbers`, with "" for -1."""
        return np.array([*self.names, ""], object)[numbers]

    def class_sizes(self) -> dict[str, int]:
        """{name: its confirmed images}, in alphabetical order."""
        state = self.state
        sizes = np.bincount(state.y[state.is_kept] + 1)[1:]
        return {
            self.names[n]: int(sizes[n]) for n in sorted(np.flatnonzero(sizes), key=lambda n: name_key(self.names[n]))
        }

    def number(self, name: str) -> int:
        """The number of a class that has images."""
        if name_key(name) not in map(name_key, classes := self.class_sizes()):
            raise ValueError(f"No image is named {name!r}. {did_you_mean(name, classes)}")
        return self._numbers[name_key(name)]

    def members(self, name: str) -> np.ndarray:
        """The rows confirmed as `name`."""
        return np.flatnonzero((self.state.y == self.number(name)) & self.state.is_kept)

    def spelling(self, name: str | None) -> str:
        """`name` as its class is spelt, if it has one already: "Wren " joins "wren". "" stands for no label."""
        if not isinstance(name, str | None):
            raise TypeError(f"A name is text, or None for no label, not {name!r}.")
        name, known = tidy_name(name or ""), {name_key(known): known for known in self.class_sizes()}
        if name and name_key(name) not in known and (means_unlabelled(name) or UNWRITABLE.search(name)):
            raise ValueError(f"{name!r} cannot name a class: in a folder or sheet it would not count as a label.")
        return known.get(name_key(name), name)

    def labels_of_files(self) -> np.ndarray:
        """(F,) each file's label. Identical files in two class folders keep both, until one is decided."""
        labels, decided = self.spell(self.state.y)[self.row_of_file], self.store.decisions[LABEL]
        for file in np.flatnonzero(self.files[self.row_of_file] != np.arange(len(labels))).tolist():
            if self.file_labels[file] and self.images[self.row_of_file[file]] not in decided:
                labels[file] = self.file_labels[file]
        return labels

    def kept_files(self) -> np.ndarray:
        """The files that are not discarded."""
        kept = self.state.is_kept[self.row_of_file]
        is_spare = np.zeros(len(kept), bool)
        for file in np.flatnonzero(np.bincount(self.row_of_file)[self.row_of_file] > 1).tolist():
            spare = self.store.decisions.get(SPARE_COPY + self.relative(file), ())
            is_spare[file] = self.images[self.row_of_file[file]] in spare
        has_twin = np.isin(self.row_of_file, self.row_of_file[~is_spare])
        return np.flatnonzero(kept & ~(is_spare & has_twin))

    # Decisions. Each call is one step, which `store.undo` takes back.

    def answer(self, name: str | None, yes: Rows, no: Rows = ()) -> Changes:
        """The rows `yes` are `name`, and the rows `no` are not. No name removes the labels of `yes`."""
        name = self.spelling(name)
        if len(yes):
            summary = f"named {counted(len(yes))} “{name}”" if name else f"removed {counted(len(yes), 'label')}"
        else:
            summary = f"ruled out “{name}” for {counted(len(no))}"
        if len(both := np.intersect1d(yes, no)):
            raise ValueError(f"{self.paths[self.files[both[0]]]} is both named and unticked.")
        disowned = [row for row, label in zip(no, self.spell(self.state.y[list(no)]), strict=True) if label == name]
        labels = dict.fromkeys(self.images_of(yes), name) | dict.fromkeys(self.images_of(disowned), "")
        return self.relabel(summary, labels, dict.fromkeys(self.images_of(no), name) if name else {})

    def relabel(self, summary: str, labels: Mapping[str, str], unticked: Mapping[str, str] | None = None) -> Changes:
        """Apply `labels` and rule out `unticked`, both {image: name}. Naming an image also restores it."""
        with self.store.transaction():
            spelling = {name_key(known): known for known in self.class_sizes()}
            spelt = {name: spelling.setdefault(name_key(name), name) for name in dict.fromkeys(labels.values())}
            labels = {image: spelt[name] for image, name in labels.items()}
            decisions: dict[tuple[str, str], str | None] = {(LABEL, image): name for image, name in labels.items()}
            for image in filter(labels.get, labels):
                decisions[DISCARDED, image] = decisions[NOT + labels[image], image] = None
            decisions |= {(NOT + name, image): YES for image, name in (unticked or {}).items()}
            changes = self._changes(labels)
            self.store.record(summary, decisions)
        return changes

    def rename(self, old: str, new: str) -> Changes:
        """Rename a class, or merge it into the class `new`."""
        with self.store.transaction():
            number, state = self.number(old), self.state
            old = self.names[number]
            new = tidy_name(new) if self.spelling(new) == old else self.spelling(new)
            if not new:
                raise ValueError(f"Give {old!r} a new name.")
            labels = dict.fromkeys(self.images_of(np.flatnonzero(state.y == number)), new)
            not_old, not_new = set(self.store.decisions[NOT + old]), set(self.store.decisions[NOT + new])
            merges = new != old and new in self.class_sizes()
            still_not = not_old & not_new if merges else not_old
            decisions: dict[tuple[str, str], str | None] = {(NOT + old, image): None for image in not_old}
            decisions |= {(NOT + new, image): YES if image in still_not else None for image in not_old | not_new}
            decisions |= {(LABEL, image): new for image in labels}
            changes = self._changes(labels)
            self.store.record(f"merged “{old}” into “{new}”" if merges else f"renamed “{old}” to “{new}”", decisions)
        return changes

    def reject(self, rows: Rows) -> None:
        """These rows, proposed as a new class, are none."""
        self.store.record(
            f"rejected a group of {len(rows):,}", {(REJECTED, image): YES for image in self.images_of(rows)}
        )

    def discard(self, files: Rows) -> None:
        """Set files aside as junk. An image goes only with the last of its identical files."""
        with self.store.transaction():
            remaining = set(self.row_of_file[np.setdiff1d(self.kept_files(), files)].tolist())
            decisions = {
                (SPARE_COPY + self.relative(file) if row in remaining else DISCARDED, self.images[row]): YES
                for file, row in zip(files, self.row_of_file[np.asarray(files, int)].tolist(), strict=True)
            }
            self.store.record(f"discarded {counted(len(files))}", decisions)

    def restore(self, files: Rows) -> None:
        """Take discarded files back, with the labels that they had."""
        decisions = {
            (kind, self.images[self.row_of_file[file]]): None
            for file in files
            for kind in (DISCARDED, SPARE_COPY + self.relative(file))
        }
        self.store.record(f"restored {counted(len(files))}", decisions)

    def images_of(self, rows: Rows) -> list[str]:
        return [self.images[row] for row in rows]

    def files_of(self, rows: Rows) -> np.ndarray:
        return np.flatnonzero(np.isin(self.row_of_file, rows))

    def _changes(self, labels: Mapping[str, str]) -> Changes:
        changes, now = Changes(), self.spell(self.state.y)
        for image, new in labels.items():
            if (row := self.row_of.get(image)) is not None and (old := now[row]) != new:
                path = self.paths[self.files[row]]
                if old and new:
                    changes.changed[path] = old, new
                else:
                    (changes.added if new else changes.removed)[path] = new or old
        return changes

    def _read_state(self) -> State:
        """The last state, with the labels that have changed since."""
        store, last = self.store, self._state
        y = self._numbered(self.given) if last is None else last.y.copy()
        changed = store.decisions[LABEL] if last is None else store.changed_since(last.step, LABEL)
        rows = self._rows_of(changed)
        y[rows] = self._numbered([store.decisions[LABEL].get(self.images[row], self.given[row]) for row in rows])
        unticked = [np.empty((0, 2), int)]
        for kind, images in store.decisions.items():
            if kind.startswith(NOT) and (number := self._numbers.get(name_key(kind.removeprefix(NOT)))) is not None:
                rows = self._rows_of(images)
                unticked.append(np.c_[rows, np.full(len(rows), number)])
        discarded, rejected = (self._rows_of(store.decisions[kind]) for kind in (DISCARDED, REJECTED))
        return State(store.latest, y, np.concatenate(unticked), discarded, rejected)

    def _numbered(self, labels: list[str]) -> np.ndarray:
        numbers = {name: self._enter(name) for name in dict.fromkeys(labels)}
        return np.array([numbers[name] for name in labels], int)

    def _enter(self, name: str) -> int:
        """A name's number. Its class is spelt this way from now on."""
        if not name:
            return -1
        number = self._numbers.setdefault(name_key(name), len(self.names))
        self.names[number : number + 1] = [name]
        return number

    def _rows_of(self, images: Iterable[str]) -> np.ndarray:
        return np.array([self.row_of[image] for image in images if image in self.row_of], int)


def counted(number: int, noun: str = "image") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
