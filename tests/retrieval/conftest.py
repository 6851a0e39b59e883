import pytest

from combemb_lib.retrieval import compiled


@pytest.fixture(scope="module", params=["interpreted", "compiled"])
def both_ways(request):
    """Run a module's tests on the plain Python loops, then on the compiled ones with two threads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "_compiled", {})
        patch.setattr(compiled, "SMALL_JOB", -1 if request.param == "compiled" else 10**12)
        patch.setattr(compiled, "_thread_count", lambda: 2 if request.param == "compiled" else 1)
        yield
