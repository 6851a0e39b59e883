"""One sitting at the grid: which page is on show, and what each action does. It draws nothing."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from combemb_lib.collection.adviser import Adviser
from combemb_lib.collection.catalogue import Changes, State, counted
from combemb_lib.collection.grid.listings import Listing, Listings, View
from combemb_lib.collection.sheets import RoundSheets

PAGE_SIZE = 24
CLASS_VIEWS = "confirmed", "suggested", "split"


@dataclass(frozen=True)
class Place:
    """Where she is. `state` holds the decisions under which the listing was made."""

    view: View
    listing: Listing
    state: State
    start: int = 0


class Review:
    """`page` says what to draw, and `act` carries out one of the actions below.

    Each page has a `token`. An action that carries an old one was meant for another page, and is dropped.
    """

    ACTIONS = "show", "turn", "confirm", "reject", "discard", "restore", "unlabel", "rename", "undo", "redo"

    def __init__(self, adviser: Adviser, sheets: RoundSheets, page_size: int = PAGE_SIZE) -> None:
        self.adviser, self.catalogue, self.sheets, self.page_size = adviser, adviser.catalogue, sheets, page_size
        self.page: dict[str, Any] = {}
        self._messages, self._failed = sheets.take_in(), False
        self._listings = Listings(adviser, page_size)
        self._trail = deque[tuple[int, Place]](maxlen=20)  # where the last steps were made, for undo to return to
        self.show(["next"])
        self._turn_to(0)

    @property
    def rows(self) -> np.ndarray:
        """The rows on show."""
        return self.place.listing.rows[self.place.start :][: self.page_size]

    def act(self, action: str, token: int, **arguments: Any) -> None:
        with self.catalogue.store.lock:
            if token != self.page["token"] or action not in self.ACTIONS:
                return
            self._messages, self._failed = [], False
            with self._errors_shown():
                self._messages += self.sheets.take_in()
                getattr(self, action)(**arguments)
            self._turn_to(token + 1)

    # Moving about.

    def show(self, view: View) -> None:
        state = self.catalogue.state
        self.place = Place(view, getattr(self._listings, view[0])(*view[1:]), state)

    def turn(self, pages: int) -> None:
        """Page through a list. The page that is worth most is skipped instead: it comes back last."""
        if self.place.view[0] != "next":
            self._move(self.place.listing, self.place.start + pages * self.page_size)
        elif pages > 0:
            self.adviser.sorter.skip(self.rows)
            self.show(["next"])

    # Deciding.

    def confirm(self, ticked: list[int], name: str, everything: bool = False) -> None:
        """Name the ticked rows; with `everything`, those on the list's other pages too."""
        listing, name = self.place.listing, self.catalogue.spelling(name)
        unticked = np.setdiff1d(self.rows, ticked) if listing.asks else np.empty(0, int)
        yes = np.setdiff1d(listing.rows, unticked) if everything and listing.can_name_all else np.array(ticked, int)
        if listing.better:
            self._decide(np.r_[yes, unticked], lambda fresh: self._settle(fresh, yes, name))
        elif not name:
            raise ValueError("Type a name for these images first.")
        else:
            unlabelled = self.place.state.y < 0

            def answer(fresh: np.ndarray) -> Changes:
                no = np.intersect1d(fresh, unticked)
                return self.catalogue.answer(name, np.intersect1d(fresh, yes), no[unlabelled[no]])

            # The rest of a group that has just been named is offered under that name.
            self._decide(np.r_[yes, unticked], answer, offer=name if listing.asks else "")

    def reject(self) -> None:
        """None of these has the name on offer; or, if there is none, they are no class."""
        listing = self.place.listing
        if listing.offer:
            self.confirm([], listing.offer)
        else:
            rows = listing.rows if self.place.view[0] == "groups" else self.rows
            self.adviser.sorter.skip(rows)
            self._decide(rows, self.catalogue.reject)

    def discard(self, ticked: list[int]) -> None:
        self._decide(np.array(ticked, int), lambda rows: self.catalogue.discard(self.catalogue.files_of(rows)))

    def restore(self, ticked: list[int]) -> None:
        self._decide(np.array(ticked, int), lambda rows: self.catalogue.restore(self.catalogue.files_of(rows)))

    def unlabel(self, ticked: list[int]) -> None:
        self._decide(np.array(ticked, int), lambda rows: self.catalogue.answer(None, rows))

    def rename(self, name: str) -> None:
        self._record(lambda: self.catalogue.rename(self.place.view[1], name))
        self.show(["confirmed", self.catalogue.spelling(name)])

    def undo(self, step: int) -> None:
        self._go_back(step, "Undone", "done", self.catalogue.store.undo)
        if place := dict(self._trail).get(step):
            self.place = place
        else:
            self.show(["next"])

    def redo(self, step: int) -> None:
        self._go_back(step, "Redone", "undone", self.catalogue.store.redo)
        self.show(["next"])

    def _go_back(self, step: int, verb: str, stack: str, move: Callable[[], str | None]) -> None:
        """Undo or redo, provided that the next step on the store's `stack` is still the one that her button named."""
        with self.catalogue.store.transaction():
            if [last.id for last in getattr(self.catalogue.store, stack)[-1:]] != [step]:
                raise ValueError("Something was decided elsewhere meanwhile. Look at the button's tip, and try again.")
            summary = move()
        self._messages.append(f"{verb}: {summary}.")

    def _decide(self, rows: np.ndarray, decide: Callable[[np.ndarray], Any], **changes: Any) -> None:
        """Decide about `rows` and take them off the list. What was decided elsewhere since it was made stands."""
        place = self.place
        is_stale = np.zeros(len(rows), bool)

        def decide_the_rest() -> Any:
            now, then = self.catalogue.state, place.state
            is_stale[:] = (now.y[rows] != then.y[rows]) | (now.is_kept[rows] != then.is_kept[rows])
            return decide(rows[~is_stale])

        self._record(decide_the_rest)
        if is_stale.any():
            self._messages.append(f"Left alone: {counted(int(is_stale.sum()))} decided elsewhere meanwhile.")
        rest = replace(place.listing, rows=place.listing.rows[~np.isin(place.listing.rows, rows)], **changes)
        if len(rest.rows):
            self._move(rest, place.start)
        else:
            self.show(["groups"] if place.view[0] == "groups" else ["next"])

    def _record(self, decide: Callable[[], Any]) -> None:
        """Make one step, and say what it was."""
        store = self.catalogue.store
        with store.transaction():
            before, changes = store.latest, decide()
            step = store.done[-1] if store.latest != before else None
        if step:
            self._trail.append((step.id, self.place))
            self._messages.append(f"Saved: {step.summary}.")
            if changes and changes.added and changes.changed:
                self._messages.append(f"{len(changes.changed):,} of them had another name.")

    def _settle(self, rows: np.ndarray, yes: np.ndarray, name: str) -> Changes:
        """Relabel the ticked suspects, and clear the others of suspicion."""
        better, images = self.place.listing.better, self.catalogue.images
        labels = {images[row]: name or better[row] for row in np.intersect1d(rows, yes)}
        cleared = {images[row]: better[row] for row in np.setdiff1d(rows, yes)}
        return self.catalogue.relabel(
            f"changed {counted(len(labels), 'label')} and kept {len(cleared)}", labels, cleared
        )

    def _move(self, listing: Listing, start: int) -> None:
        last = max(len(listing.rows) - 1, 0) // self.page_size * self.page_size
        self.place = replace(self.place, listing=listing, start=min(max(start, 0), last))

    # What the front end is told.

    def _turn_to(self, token: int) -> None:
        with self._errors_shown() if self.page else nullcontext():
            self.page = self._describe_place() | self._describe_collection()
        self.page |= {"token": token, "message": " ".join(dict.fromkeys(self._messages)), "failed": self._failed}

    def _describe_place(self) -> dict[str, Any]:
        catalogue, view, listing = self.catalogue, self.place.view, self.place.listing
        files, labels = catalogue.files[self.rows], catalogue.spell(catalogue.state.y[self.rows])
        return {
            "view": view,
            "className": view[1] if view[0] in CLASS_VIEWS else None,
            "title": listing.title,
            "hint": listing.hint,
            "offer": listing.offer,
            "ticked": listing.ticked,
            "asks": listing.asks,
            "canNameAll": listing.can_name_all,
            "menu": listing.menu,
            "start": self.place.start,
            "length": len(listing.rows),
            "pageSize": self.page_size,
            "tiles": [
                {"row": row, "file": catalogue.relative(file), "label": label, "note": listing.notes.get(row, "")}
                for row, file, label in zip(self.rows.tolist(), files, labels, strict=True)
            ],
        }

    def _describe_collection(self) -> dict[str, Any]:
        classes, store = self.catalogue.class_sizes(), self.catalogue.store
        return {
            "classes": list(classes.items()),
            "total": int(self.catalogue.state.is_kept.sum()),
            "confirmed": sum(classes.values()),
            "wrong": float(self.adviser.sorter.expected_wrong),
            "undo": store.done[-1]._asdict() if store.done else None,
            "redo": store.undone[-1]._asdict() if store.undone else None,
        }

    @contextmanager
    def _errors_shown(self) -> Iterator[None]:
        """An error becomes the page's message, since Jupyter would hide it in its log."""
        try:
            yield
        except Exception as error:
            self._messages.append(str(error) or type(error).__name__)
            self._failed = True
