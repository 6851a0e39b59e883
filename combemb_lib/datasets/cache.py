"""One on-disk store for everything that is computed image by image: file hashes, decoded pixels and features."""

import os
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from xxhash import xxh3_64_digest

from combemb_lib.locations import data_dir

KEYS_PER_QUERY = 900  # below every SQLite build's limit on parameters
_REPORTED: set[Path] = set()  # folders whose failure the user has heard of


class ItemCache:
    """Bytes by key, in one SQLite file, whose transactions survive kills and other processes.

    Each value carries a checksum, so a damaged one is a miss. A file damaged beyond reading is started afresh.
    One that is read-only or full costs a warning and time, never a result.
    """

    def __init__(self, name: str) -> None:
        self.path = data_dir() / "cache" / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The intact values among `keys`."""

        def select(database: sqlite3.Connection) -> Iterator[tuple]:
            for start in range(0, len(keys), KEYS_PER_QUERY):
                some = keys[start : start + KEYS_PER_QUERY]
                slots = ",".join("?" * len(some))
                query = f"SELECT key, checksum, CAST(value AS BLOB) FROM items WHERE key IN ({slots})"
                yield from database.execute(query, some)

        rows = self._transact(select) if keys and os.path.exists(self.path) else []
        return {key: value for key, checksum, value in rows if value is not None and checksum == _sum(key, value)}

    def put(self, values: Mapping[str, bytes]) -> None:
        """Store all of `values`, or none."""
        if rows := [(key, _sum(key, value), value) for key, value in values.items()]:
            self._transact(lambda database: database.executemany("REPLACE INTO items VALUES (?, ?, ?)", rows))

    def _transact(self, work: Callable[[sqlite3.Connection], Iterable[tuple]], heal: bool = True) -> list[tuple]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute("PRAGMA page_size = 32768")  # pixels are large; this counts only for a new file
                database.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, checksum BLOB, value BLOB)")
                return list(work(database))
        except (OSError, sqlite3.DatabaseError) as error:
            if heal and type(error) is sqlite3.DatabaseError:  # the bare class means a damaged file
                with suppress(OSError):
                    self.path.unlink()
                return self._transact(work, heal=False)
            if self.path.parent not in _REPORTED:
                _REPORTED.add(self.path.parent)
                advice = "Free some space, or set COMBEMB_DATA to a writable folder"
                notice = f"Cannot use the cache {self.path} ({error}), so work is repeated. {advice}."
                warnings.warn(notice, stacklevel=1)
            return []


def _sum(key: str, value: bytes) -> bytes:
    return xxh3_64_digest(key.encode() + value)
