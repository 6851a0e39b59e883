"""The lists of images that the grid can show, and what a tick means in each."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from combemb_lib.collection.adviser import Adviser

View = list[Any]  # the name of a method of `Listings`, then its arguments
MOVE_HINT = "Tick images and type a name to move them there."


@dataclass(frozen=True)
class Listing:
    """Rows to page through.

    offer: the name that the ticked rows get, unless another is typed.
    asks: whether a page is a question, so that an unticked row is an answer too.
    can_name_all: whether one click may name the rows on the other pages as well.
    better: {row: name} where each row has an offer of its own.
    notes: {row: caption}. menu: (text, figure, view) for each entry that replaces the list of classes.
    """

    title: str
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    hint: str = ""
    offer: str = ""
    ticked: bool = False
    asks: bool = False
    can_name_all: bool = False
    better: dict[int, str] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)
    menu: list[tuple[str, str, View]] | None = None


class Listings:
    """One method for each view."""

    def __init__(self, adviser: Adviser, page_size: int) -> None:
        self._adviser, self._catalogue, self._size = adviser, adviser.catalogue, page_size

    def next(self) -> Listing:
        """The page that is worth most."""
        sorter = self._adviser.sorter
        rows, number = sorter.next_page(self._size)
        if not len(rows):
            return Listing("Everything is sorted", hint="Look over the labels that are probably wrong, then export.")
        if number < 0:
            return _question("What are these?", rows)
        name = self._catalogue.names[number]
        if sorter.probability(rows, number).mean() < 0.5:
            return Listing(
                f"Which of these are “{name}”?", rows, "Tick them, if any, and press Enter.", name, asks=True
            )
        return _question(f"Are these “{name}”?", rows, name)

    def confirmed(self, name: str) -> Listing:
        rows = self._catalogue.members(name)
        return Listing(f"Confirmed as “{name}”", rows[np.argsort(self._catalogue.files[rows])], MOVE_HINT)

    def suggested(self, name: str) -> Listing:
        rows = self._adviser.sorter.members(self._catalogue.number(name))
        return _question(f"Suggested as “{name}”, likeliest first", rows, name, can_name_all=True)

    def split(self, name: str, part: int = 1) -> Listing:
        parts = self._adviser.sorter.split(self._catalogue.number(name))
        if len(parts) < 2:
            return Listing(f"“{name}” does not fall into two parts")
        menu = [(f"Part {each + 1}", f"{len(rows):,}", ["split", name, each]) for each, rows in enumerate(parts)]
        return _question(
            f"Part {part + 1} of “{name}”: is it a class of its own?", parts[part], can_name_all=True, menu=menu
        )

    def similar(self, row: int) -> Listing:
        rows, number = self._adviser.sorter.grow(row, self._size)
        return _question(
            "The first image and its look-alikes", rows, self._catalogue.names[number] if number >= 0 else ""
        )

    def groups(self, position: int = 0) -> Listing:
        if not (groups := list(self._adviser.proposals().items())):
            return Listing("No new class is proposed")
        menu = [(name, f"{len(rows):,}", ["groups", each]) for each, (name, rows) in enumerate(groups)]
        name, rows = groups[min(position, len(groups) - 1)]
        return _question(f"What is {name}?", rows, can_name_all=True, menu=menu)

    def suspects(self) -> Listing:
        rows, names, _ = self._adviser.suspects()
        if not len(rows):
            return Listing("No label looks wrong")
        better = dict(zip(rows.tolist(), names, strict=True))
        hint = "Tick those that should take the name after the arrow, and press Enter. The others keep their labels."
        notes = {row: f"→ {name}" for row, name in better.items()}
        return Listing("Labels that are probably wrong", rows, hint, asks=True, better=better, notes=notes)

    def strays(self) -> Listing:
        rows = self._adviser.sorter.strays(10 * self._size)
        return Listing("The images least like any other", rows, "Tick junk and discard it, or type a name.")

    def duplicates(self) -> Listing:
        if not (sets := self._adviser.sorter.duplicates()):
            return Listing("No near duplicates")
        notes = {row: f"set {number}" for number, rows in enumerate(sets, 1) for row in rows.tolist()}
        return Listing("Near duplicates", np.concatenate(sets), "Tick the spare ones and discard them.", notes=notes)

    def confusions(self, position: int = 0) -> Listing:
        sorter, names = self._adviser.sorter, self._catalogue.names
        if not (pairs := sorter.confusions()):
            return Listing("No classes get mixed up")
        menu = [
            (f"{names[a]} → {names[b]}", f"{share:.0%}", ["confusions", at]) for at, (a, b, share) in enumerate(pairs)
        ]
        one, other, _ = pairs[min(position, len(pairs) - 1)]
        halves = []
        for own, rival in (one, other), (other, one):
            rows = self._catalogue.members(names[own])
            halves.append(rows[np.argsort(-sorter.probability(rows, rival), kind="stable")][: -(-self._size // 2)])
        hint = f"{MOVE_HINT} To merge the two, open one and give it the other's name."
        return Listing(f"Where “{names[one]}” and “{names[other]}” meet", np.concatenate(halves), hint, menu=menu)

    def discarded(self) -> Listing:
        rows = self._catalogue.state.discarded
        return Listing("Discarded images" if len(rows) else "Nothing is discarded", rows, "No file is ever deleted.")


def _question(title: str, rows: np.ndarray, offer: str = "", **options: Any) -> Listing:
    hint = f"Untick the strangers{'' if offer else ', type a name'} and press Enter."
    return Listing(title, rows, hint, offer, ticked=True, asks=True, **options)
