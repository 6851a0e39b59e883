import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="needs a torch with Triton")
def test_the_steps_of_both_main_methods_build_for_cuda():
    command = [sys.executable, "-m", "tests.training.triton_kernels", "combemb", "combemb+"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert len(re.findall(r": [1-9]\d+ kernels build", finished.stdout)) == 2
