"""One on-disk store for everything that is computed image by image: file hashes, decoded pixels and features."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import TypeVar

from xxhash import xxh3_64_digest

from combemb_lib.locations import data_dir

KEYS_PER_QUERY = 900  # below every SQLite build's limit on parameters
T = TypeVar("T")


class ItemCache:
    """Bytes by key, in one SQLite file, whose transactions survive kills and other processes.

    Each value carries a checksum, so a damaged one is a miss. A file damaged beyond reading is started afresh.
    """

    def __init__(self, name: str) -> None:
        self.path = data_dir() / "cache" / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The intact values among `keys`."""
        rows = self._select("key, checksum, CAST(value AS BLOB)", keys)
        return {key: value for key, checksum, value in rows if value is not None and checksum == _sum(key, value)}

    def missing(self, keys: Sequence[str]) -> set[str]:
        """The keys that were never stored. No value is read."""
        return set(keys) - {key for (key,) in self._select("key", keys)}

    def put(self, values: Mapping[str, bytes]) -> None:
        """Store all of `values`, or none."""
        if rows := [(key, _sum(key, value), value) for key, value in values.items()]:
            self._transact(lambda database: database.executemany("REPLACE INTO items VALUES (?, ?, ?)", rows))

    def _select(self, columns: str, keys: Sequence[str]) -> list[tuple]:
        def select(database: sqlite3.Connection) -> list[tuple]:
            rows: list[tuple] = []
            for start in range(0, len(keys), KEYS_PER_QUERY):
                some = keys[start : start + KEYS_PER_QUERY]
                rows += database.execute(
                    f"SELECT {columns} FROM items WHERE key IN ({','.join('?' * len(some))})", some
                )
            return rows

        return self._transact(select) if self.path.exists() else []

    def _transact(self, work: Callable[[sqlite3.Connection], T], heal: bool = True) -> T:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute("PRAGMA page_size = 32768")  # pixels are large; this counts only for a new file
                database.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, checksum BLOB, value BLOB)")
                return work(database)
        except (OSError, sqlite3.DatabaseError) as error:
            if heal and type(error) is sqlite3.DatabaseError:  # the bare class means a damaged file
                self.path.unlink(missing_ok=True)
                return self._transact(work, heal=False)
            advice = "Free some space, delete that file, or set COMBEMB_DATA to a writable folder"
            raise OSError(f"Cannot use the cache {self.path}: {error}. {advice}.") from error


def _sum(key: str, value: bytes) -> bytes:
    return xxh3_64_digest(key.encode() + value)
