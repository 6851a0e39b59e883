import ast
import subprocess
import sys
from pathlib import Path

import combemb_lib

LIBRARY = Path(combemb_lib.__file__).parent
LAYERS = {"methods": 1, "experiments": 2, "collection": 3, "plots": 4, "widgets": 5, "notebooks": 6, "cli": 7}


def test_imports_run_one_way():
    upward = []
    for path in LIBRARY.glob("**/*.py"):
        own = path.relative_to(LIBRARY).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if (
                isinstance(node, ast.ImportFrom)
                and (node.module or "").startswith("combemb_lib.")
                and own != "__init__"
            ):
                upward += [(path.name, node.module)] * (LAYERS.get(node.module.split(".")[1], 0) > LAYERS.get(own, 0))
    assert upward == []


def test_a_sweep_runs_on_a_bare_server():
    absent = ["IPython", "ipykernel", "ipywidgets", "nbformat", "papermill", "jupytext", "openTSNE", "faiss", "dask"]
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
from combemb_lib.experiments import Config, sweep
sweep([Config(method=name, profile="smoke") for name in ("combemb", "combemb+")], strict=True)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
