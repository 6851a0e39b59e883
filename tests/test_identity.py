import importlib
import subprocess
import sys

import pytest

from combemb_lib import CombEmbPlus, identity
from combemb_lib.experiments import Config, run
from combemb_lib.identity import identity_of
from tests.experiments.toy import blobs

CELL = """
import functools
import numpy as np
import torch
from combemb_lib.methods import Method

WIDTH = 8
WEIGHTS = {"scale": np.ones(3), "shift": torch.zeros(1), "names": {"a", "b", "c"}}
device = "cpu"

class Squash:
    limit = 3.0
    def __call__(self, x):
        return np.clip(x, -self.limit, self.limit)

squash = Squash()

@functools.cache
def offset():
    return 0.5

@torch.no_grad()
def inner(x, power=1):
    return x ** power if power else inner(x, 1)

def scaled(factor):
    return lambda x: factor * x

double = scaled(2)
first = functools.partial(np.take, axis=1)

def helper(x):
    return [squash(double(inner(row))) + offset() for row in x]

class Mine(Method):
    gain: float = 1.0

    @property
    def sign(self):
        return +1

    @staticmethod
    def tidy(x):
        return np.abs(x)

    def _fit(self, inputs, labels):
        self.device_ = self.device

    def _embed(self, inputs):
        kept = first(np.array(helper(inputs)), range(WIDTH))
        return self.sign * self.tidy(kept) * WEIGHTS["scale"].sum()
"""
EDITS = [
    ("WIDTH = 8", "WIDTH = 4"),
    ("np.ones(3)", "np.ones(4)"),
    ("torch.zeros(1)", "torch.ones(1)"),
    ("limit = 3.0", "limit = 1.0"),
    ("-self.limit", "0"),
    ("return 0.5", "return 0.25"),
    ("power=1", "power=3"),
    ("x ** power", "x * power"),
    ("scaled(2)", "scaled(3)"),
    ("axis=1", "axis=-1"),
    ("+ offset()", "- offset()"),
    ("return +1", "return -1"),
    ("np.abs", "np.exp"),
    ("gain: float = 1.0", "gain: float = 2.0"),
]


def defined(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace["Mine"]


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_every_edit_that_a_method_can_reach_changes_its_key(old, new):
    assert old in CELL
    assert identity_of(defined(CELL.replace(old, new))) != identity_of(defined(CELL))


def test_comments_and_unrelated_variables_do_not():
    other = "# a comment\n\n" + CELL.replace('device = "cpu"', 'device = "cuda"\nunrelated = 1')
    assert identity_of(defined(other)) == identity_of(defined(CELL))


def in_a_file(folder, text, name):
    (folder / f"{name}.py").write_text(text)
    importlib.invalidate_caches()
    return importlib.import_module(name).Mine


def test_a_method_in_a_file_counts_by_its_syntax_and_by_what_is_loaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    plain = in_a_file(tmp_path, CELL, "plain")
    key = identity_of(plain)
    respelt = CELL.replace("return 0.5", '"""Half."""\n    return (0.50)  # a comment')
    assert identity_of(in_a_file(tmp_path, respelt, "respelt")) == key
    edited = [identity_of(in_a_file(tmp_path, CELL.replace(*edit), f"edit{n}")) for n, edit in enumerate(EDITS)]
    assert len({key, *edited}) == len(EDITS) + 1
    (tmp_path / "plain.py").write_text(CELL.replace(*EDITS[5]))  # saved, but not imported again
    assert identity_of(plain) != edited[5]


def test_the_syntax_hash_is_the_same_in_every_python():
    source = "def f(x, *, k=2):\n    return [f'{y!r:>{k}}' for y in x if not y]"
    assert identity._syntax(source) == "69c6187f86007681453e11b375bc414d"


def test_another_process_with_other_cores_and_imports_gets_the_same_key():
    program = f"""
import os
os.cpu_count = lambda: 64
{CELL}
from combemb_lib import CombEmbPlus, identity
print(identity.identity_of(Mine, CombEmbPlus))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == identity_of(
        defined(CELL), CombEmbPlus
    )


def test_a_key_imports_nothing_and_leaves_libraries_on_any_path_alone(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "misc.py").write_text("raise SystemExit")
    (site := tmp_path / "site" / "installed-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(site.parent)
    keys = set()
    for body in "1", "22":
        in_a_file(site.parent, f"def Mine():\n    return {body}", "installed")
        method, before = defined("import installed\ndef Mine():\n    import misc\n    installed.Mine()"), {*sys.modules}
        keys.add(identity_of(method))
        assert {*sys.modules} == before
        del sys.modules["installed"]
    assert len(keys) == 1


@pytest.mark.parametrize("use", ["import my_helpers\ndef Mine():\n", "def Mine():\n    import my_helpers\n"])
def test_helpers_in_the_users_own_module_count(use, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    keys = set()
    for body in "1", "22":
        (tmp_path / "my_helpers.py").write_text(f"def value():\n    return {body}\n")
        importlib.invalidate_caches()
        keys.add(identity_of(defined(f"{use}    return my_helpers.value()")))
        sys.modules.pop("my_helpers", None)
    assert len(keys) == 2


def test_an_edited_cell_is_run_again_and_an_unedited_one_is_not():
    config = Config(dataset=blobs(), method=defined(CELL))
    first = run(config)
    assert run(config).loaded and run(config.replace(method=defined(CELL))).loaded
    edited = run(config.replace(method=defined(CELL.replace("WIDTH = 8", "WIDTH = 2"))))
    assert not edited.loaded and edited.scores["map"] < first.scores["map"]
