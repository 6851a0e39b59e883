import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from combemb_lib.experiments import Config, grid, sweep
from tests.experiments.toy import blobs

DIES_ONCE = """
import os
from pathlib import Path
from combemb_lib.baselines.controls import Uncompressed

class DiesOnce(Uncompressed):
    marker: str = ""

    def _fit(self, inputs, labels):
        if not Path(self.marker).exists():
            Path(self.marker).write_text(str(os.getpid()))
            os._exit(1)
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMBEMB_DATA", str(tmp_path / "cache"))


@pytest.mark.parametrize("threads", [0, 2])
def test_a_failure_spares_the_rest_and_a_rerun_skips_them(threads):
    good = Config(dataset=blobs(), method="features")
    configs = [good, good.replace(dataset="missing.npz"), good.replace(split=1)]
    with pytest.warns(UserWarning, match="1 of 3 runs failed"):
        runs = sweep(configs, ThreadPoolExecutor(threads) if threads else None)
    assert runs["error"].isna().tolist() == runs["map"].notna().tolist() == [True, False, True]
    assert "missing.npz" in runs["error"][1] and not runs["loaded"].any()
    assert sweep(configs[::2])["loaded"].all()
    with pytest.raises(RuntimeError, match="missing.npz"):
        sweep(configs, strict=True)


def test_a_dask_cluster_finishes_a_sweep_although_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    cell = {"__name__": "__main__"}
    exec(DIES_ONCE, cell)  # as in a notebook, so the class has to travel by value
    marker = tmp_path / "died"
    config = Config(dataset=blobs(), method=cell["DiesOnce"], settings={"marker": str(marker)})
    configs = grid(config, split=[0, 1, 2])
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, local_directory=tmp_path) as cluster,
        distributed.Client(cluster) as client,
    ):
        runs = sweep(configs, client.get_executor(pure=False), strict=True)
    assert int(marker.read_text()) != os.getpid()
    here = sweep(configs)
    assert here["loaded"].all() and here["map"].equals(runs["map"])
