"""The one place where decisions are kept: an SQLite file to which steps are only ever added.

A decision is a value for a (kind, image), where an image is named by a hash of its file's content. A step changes some
decisions together. Undoing adds the opposite step, so any reader catches up by reading the newest steps.
"""

import json
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

FILE_NAME = "decisions.sqlite"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"Cmbe")
SCHEMA = (
    """CREATE TABLE steps (
        id INTEGER PRIMARY KEY, time TEXT DEFAULT CURRENT_TIMESTAMP, action TEXT NOT NULL, summary TEXT NOT NULL)""",
    "CREATE TABLE changes (step INTEGER NOT NULL, kind TEXT NOT NULL, image TEXT NOT NULL, old TEXT, new TEXT)",
    "CREATE INDEX changes_by_step ON changes (step)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

Decisions = Mapping[tuple[str, str], str | None]  # {(kind, image): value}; None withdraws the decision


class Step(NamedTuple):
    id: int
    summary: str


class Store:
    """The decisions in `folder`, which any number of processes may share.

    decisions: {kind: {image: value}}, as of the step `latest`.
    done, undone: the steps that `undo` and `redo` would take up, the next one last.
    ever_decided: the images of all steps, undone ones included.
    """

    latest: int

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.lock = threading.RLock()  # JupyterLab may run a widget's callbacks beside a running cell
        self._open: sqlite3.Connection | None = None
        self._forget()
        folder.mkdir(parents=True, exist_ok=True)
        with self._connect("rwc") as database:
            if _is_empty(database):
                database.execute("BEGIN IMMEDIATE")
                for statement in SCHEMA if _is_empty(database) else ():  # another process may have been first
                    database.execute(statement)
            self._check_format(database)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Catch up and keep other writers waiting. What the block writes reaches the disk whole, or not at all."""
        with self.lock:
            if self._open:
                yield self._open
                return
            try:
                with self._connect() as self._open:
                    self._open.execute("BEGIN IMMEDIATE")
                    self.catch_up()
                    yield self._open
            except BaseException:
                self._forget()  # memory may hold steps that the file does not
                raise
            finally:
                self._open = None

    def catch_up(self) -> None:
        """Take in the steps added since `latest`, by anyone."""
        with self._connect() as database:
            steps = database.execute("SELECT id, action, summary FROM steps WHERE id > ? ORDER BY id", [self.latest])
            for step, action, summary in steps.fetchall():
                for kind, image, value in database.execute(
                    "SELECT kind, image, new FROM changes WHERE step = ?", [step]
                ):
                    self.ever_decided.add(image)
                    if value is None:
                        self.decisions[kind].pop(image, None)
                    else:
                        self.decisions[kind][image] = value
                if action == "undo":
                    self.undone.append(self.done.pop())
                elif action == "redo":
                    self.done.append(self.undone.pop())
                else:
                    self.done.append(Step(step, summary))
                    self.undone.clear()
                self.latest = step

    def changed_since(self, step: int, kind: str) -> list[str]:
        """The images whose decisions of that `kind` were changed after `step`."""
        with self._connect() as database:
            found = database.execute("SELECT image FROM changes WHERE step > ? AND kind = ?", [step, kind])
            return [image for (image,) in found]

    def record(self, summary: str, decisions: Decisions, action: str = "decide") -> None:
        """Add a step, unless it would change nothing."""
        with self.transaction() as database:
            changes = [
                (kind, image, old, new)
                for (kind, image), new in decisions.items()
                if (old := self.decisions[kind].get(image)) != new
            ]
            if changes:
                step = database.execute(
                    "INSERT INTO steps (action, summary) VALUES (?, ?)", [action, summary]
                ).lastrowid
                database.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", [(step, *each) for each in changes])
                self.catch_up()

    def undo(self) -> str | None:
        """Take back the last step that stands, and return its summary; None if there is none."""
        with self.transaction():
            return self._repeat(self.done[-1], "undo", "old") if self.done else None

    def redo(self) -> str | None:
        """Take back the last undo, unless something has been decided since."""
        with self.transaction():
            return self._repeat(self.undone[-1], "redo", "new") if self.undone else None

    def note(self, name: str, default: Any = None) -> Any:
        """Something remembered beside the decisions, which undo leaves alone."""
        with self._connect() as database:
            found = database.execute("SELECT json FROM notes WHERE name = ?", [name]).fetchone()
        return json.loads(found[0]) if found else default

    def set_note(self, name: str, value: Any) -> None:
        with self.transaction() as database:
            database.execute("REPLACE INTO notes VALUES (?, ?)", [name, json.dumps(value)])

    def _repeat(self, step: Step, action: str, column: str) -> str:
        with self._connect() as database:
            changes = database.execute(f"SELECT kind, image, {column} FROM changes WHERE step = ?", [step.id])
            self.record(step.summary, {(kind, image): value for kind, image, value in changes}, action)
        return step.summary

    def _forget(self) -> None:
        self.decisions: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.done: list[Step] = []
        self.undone: list[Step] = []
        self.ever_decided: set[str] = set()
        self.latest = 0

    @contextmanager
    def _connect(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """The running transaction's connection, or one that commits and closes with the block."""
        with self.lock:
            if self._open:
                yield self._open
                return
            try:
                address = f"{self.path.absolute().as_uri()}?mode={mode}"
                with closing(sqlite3.connect(address, timeout=60, uri=True)) as database, database:
                    yield database
            except sqlite3.DatabaseError as error:
                damaged = type(error) is sqlite3.DatabaseError
                advice = (
                    "Restore it from a copy" if damaged else "Check that its folder exists, is writable and has room"
                )
                raise OSError(f"Cannot use {self.path}: {error}. Nothing was changed. {advice}.") from error

    def _check_format(self, database: sqlite3.Connection) -> None:
        if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise ValueError(f"{self.path} is another program's database. Choose another results folder.")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise ValueError(f"{self.path} has format {version}, newer than this release's {FORMAT_VERSION}. Upgrade.")


def _is_empty(database: sqlite3.Connection) -> bool:
    return database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
