import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import combemb_lib

LIBRARY = Path(combemb_lib.__file__).parent
# From the bottom up: a room may import only from those before it.
ROOMS = [
    "checks",
    "locations",
    "storage",
    "identity",
    "devices",
    "int8",
    "backbones",
    "datasets",
    "retrieval",
    "discovery",
    "training",
    "framework",
    "combemb",
    "plus",
    "baselines",
    "upgrade",
    "methods",
    "experiments",
    "collection",
    "studies",
    "plots",
    "widgets",
    "lessons",
    "cli",
]
MODULES = {
    ".".join(path.relative_to(LIBRARY).with_suffix("").parts).removesuffix(".__init__"): path
    for path in LIBRARY.glob("**/*.py")
    if path != LIBRARY / "__init__.py"
}


def imported(module):
    """The library's modules that `module` imports, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            names |= {name if name.removeprefix("combemb_lib.") in MODULES else node.module for name in inner}
    return {name.removeprefix("combemb_lib.") for name in names if name.startswith("combemb_lib")}


def test_imports_run_one_way():
    def height(module):
        return ROOMS.index(module.partition(".")[0])

    assert [(module, other) for module in MODULES for other in imported(module) if height(other) > height(module)] == []


def test_no_modules_import_one_another():
    assert len(list(TopologicalSorter({module: imported(module) for module in MODULES}).static_order())) == len(MODULES)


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
