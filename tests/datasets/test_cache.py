import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.datasets.cache import ItemCache

VALUES = {str(number): bytes([number]) * 20_000 for number in range(20)}

# The cache's own file, run apart from its package so that a process starts quickly.
WRITER = f"""
import os, runpy, sqlite3, sys, types
package = sys.modules["combemb_lib"] = types.ModuleType("combemb_lib")
package.__path__ = {list(sys.modules["combemb_lib"].__path__)!r}
cache = runpy.run_path({sys.modules[ItemCache.__module__].__file__!r})["ItemCache"]("test")
"""


@given(st.dictionaries(st.text("abc'\"?%", max_size=5), st.binary(max_size=50)))
def test_values_come_back(values):
    cache = ItemCache("test")
    cache.put(values)
    assert cache.get([*values, "absent"]) == values


def test_more_keys_than_one_query_holds():
    cache, values = ItemCache("test"), {str(number): b"x" for number in range(2500)}
    cache.put(values)
    assert cache.get(list(values)) == values


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.99])
@pytest.mark.parametrize("damage", ["truncated", "zeroed", "flipped"])
@pytest.mark.parametrize("read_first", [True, False])
def test_a_damaged_cache_serves_nothing_wrong_and_heals(share, damage, read_first):
    cache = ItemCache("test")
    cache.put(VALUES)
    content = bytearray(cache.path.read_bytes())
    start = int(share * len(content))
    if damage == "flipped":
        content[start] ^= 255
    else:
        content[start:] = b"" if damage == "truncated" else bytes(len(content) - start)
    cache.path.write_bytes(content)
    if read_first:
        assert cache.get(list(VALUES)).items() <= VALUES.items()
    cache.put(VALUES)
    assert cache.get(list(VALUES)) == VALUES


def test_a_process_killed_while_writing_loses_only_that_write():
    cache = ItemCache("test")
    cache.put(VALUES)
    dying = """
def die(database):
    database.executemany("REPLACE INTO items VALUES (?, '', ?)", [(str(n), bytes(10**6)) for n in range(30)])
    os._exit(9)
cache._transact(die)
"""
    assert subprocess.run([sys.executable, "-c", WRITER + dying]).returncode == 9
    assert cache.get([*VALUES, "25"]) == VALUES


def test_two_processes_share_a_cache():
    work = "for n in range(40): cache.put({sys.argv[1] + str(n): b'x' * n}); cache.get(['a0', 'b0'])"
    writers = [subprocess.Popen([sys.executable, "-c", WRITER + work, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    expected = {f"{name}{number}": b"x" * number for name in "ab" for number in range(40)}
    assert ItemCache("test").get(list(expected)) == expected


@pytest.mark.parametrize("fault", ["PRAGMA max_page_count = 1", "PRAGMA query_only = 1"], ids=["full", "read-only"])
def test_a_disk_that_takes_no_more_says_what_to_do_and_keeps_what_it_has(monkeypatch, fault):
    cache, connect = ItemCache("test"), sqlite3.connect
    cache.put(VALUES)
    monkeypatch.setattr(
        sqlite3, "connect", lambda *args, **options: connect(*args, **options).execute(fault).connection
    )
    with pytest.warns(UserWarning, match="Free some space.*COMBEMB_DATA"):
        cache.put({"large": bytes(10**6)})
    assert cache.get([*VALUES, "large"]) == VALUES
