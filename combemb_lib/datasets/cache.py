"""One on-disk store for everything that is computed image by image: file hashes, decoded pixels and features."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from xxhash import xxh3_64_digest

from combemb_lib.locations import data_dir

KEYS_PER_QUERY = 900  # below every SQLite build's limit on parameters


class ItemCache:
    """Bytes by key, in one SQLite file, whose transactions survive kills and other processes.

    Each value carries a checksum, so a damaged one is a miss. A file damaged beyond reading is started afresh.
    """

    def __init__(self, name: str) -> None:
        self.path = data_dir() / "cache" / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The intact values among `keys`."""
        rows = self._select("key, CAST(value AS BLOB), checksum", keys)
        return {key: value for key, value, checksum in rows if value is not None and checksum == _sum(key, value)}

    def missing(self, keys: Sequence[str]) -> set[str]:
        """The keys that were never stored. No value is read."""
        return set(keys) - {key for (key,) in self._select("key", keys)}

    def put(self, values: Mapping[str, bytes]) -> None:
        """Store all of `values`, or none."""
        if values:
            rows = [(key, _sum(key, value), value) for key, value in values.items()]
            with self._transaction() as database:
                database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)

    def _select(self, columns: str, keys: Sequence[str]) -> Iterator[tuple]:
        if self.path.exists():
            with self._transaction() as database:
                for start in range(0, len(keys), KEYS_PER_QUERY):
                    some = list(keys[start : start + KEYS_PER_QUERY])
                    marks = ",".join("?" * len(some))
                    yield from database.execute(f"SELECT {columns} FROM items WHERE key IN ({marks})", some)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(self._connect()) as database, database:
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            advice = "Free some space, delete that file, or set COMBEMB_DATA to a writable folder"
            raise OSError(f"Cannot use the cache {self.path}: {error}. {advice}.") from error
        except sqlite3.DatabaseError:  # damage deep in the file
            self.path.unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, timeout=120)
        try:
            database.execute("PRAGMA page_size = 32768")  # pixels are large; this counts only for a new file
            database.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, checksum BLOB, value BLOB)")
        except sqlite3.DatabaseError:
            database.close()
            raise
        return database


def _sum(key: str, value: bytes) -> bytes:
    return xxh3_64_digest(key.encode() + value)
