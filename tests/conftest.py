import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # parallel workers get one thread each
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("NUMBA_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True, scope="session")
def scratch_data_dir(tmp_path_factory):
    """Keep every test away from the user's downloads and caches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COMBEMB_DATA", str(tmp_path_factory.mktemp("data")))
        yield
