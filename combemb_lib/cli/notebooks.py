"""Find, execute and tidy the kit's notebooks. Jupyter's packages load on use: a bare server may lack them."""

import ast
import base64
import io
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from combemb_lib.locations import CHECKOUT, NOTEBOOKS, data_dir
from combemb_lib.storage import atomic_path, fingerprint

NotebookNode = Any  # nbformat's dict with attribute access
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_LARGE_PICTURE = 100_000  # bytes
# Run in the kernel first: a warning is its message alone, and a blank line ends it.
_PLAIN_WARNINGS = r"__import__('warnings').formatwarning = lambda message, *_, **__: f'Warning: {message}\n\n'"


def find(names: Sequence[str], folder: Path = NOTEBOOKS, suffix: str = ".ipynb") -> list[Path]:
    """The notebooks that `names` stand for, each a file, a number or part of a name. No names means all."""
    known = sorted(folder.glob(f"[0-9][0-9]_*{suffix}"))
    found = []
    for name in names:
        if name.endswith(suffix) and Path(name).is_file():
            found.append(Path(name))
            continue
        matches = [path for path in known if name.zfill(2) in path.name]
        if len(matches) != 1:
            choices = ", ".join(path.stem for path in matches or known)
            raise ValueError(f"{name!r} does not name one notebook. Choose from {choices}.")
        found += matches
    return found or known


def default_parameters(notebook: Path) -> dict[str, Any]:
    """The notebook's parameters, each with its default, or with None where that is no plain value."""
    import papermill

    defaults = dict.fromkeys(found := papermill.inspect_notebook(notebook))
    for name, parameter in found.items():
        with suppress(ValueError, SyntaxError):
            defaults[name] = ast.literal_eval(parameter["default"])
    return defaults


def execute(source: Path, target: Path, parameters: dict[str, Any], cwd: Path | None = None) -> NotebookNode:
    """Run `source` with papermill. `target` gets the executed copy, with the traceback if a cell fails.

    The cells' warnings are repeated on this process's stderr.
    """
    import nbformat
    import papermill
    from traitlets.config import Config

    options = {
        "kernel_name": KERNEL["name"],
        "request_save_on_cell_execute": False,
        "config": Config(KernelManager={"transport_encryption": "auto"}),
        "extra_arguments": [f"--IPKernelApp.exec_lines={_PLAIN_WARNINGS}"],
    }
    failure = None
    with atomic_path(target) as scratch:
        try:
            papermill.execute_notebook(source, scratch, parameters, cwd=cwd, **options)
        except papermill.PapermillExecutionError as error:
            failure = f"{error.ename}: {error.evalue}"
    notebook = nbformat.read(target, as_version=4)
    for message in _warnings(notebook):
        print(message, file=sys.stderr)
    if failure := failure or _swallowed_error(notebook):
        raise RuntimeError(f"{source.stem} failed. {failure}\nThe traceback is in {target}.")
    return notebook


def _warnings(notebook: NotebookNode) -> list[str]:
    """The warnings among the cells' stderr, each once."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    text = "".join(output.text for output in outputs if output.get("name") == "stderr")
    return list(dict.fromkeys(re.findall(r"(Warning: .*?)\n\n", text, re.DOTALL)))


def _swallowed_error(notebook: NotebookNode) -> str | None:
    """An exception in a widget's callback is only displayed, so papermill reports success."""
    saved_widgets = notebook.metadata.get("widgets", {}).values()
    widgets = [widget["state"] for saved in saved_widgets for widget in saved["state"].values()]
    outputs = (output for holder in [*notebook.cells, *widgets] for output in holder.get("outputs", []))
    return next((f"{item['ename']}: {item['evalue']}" for item in outputs if item["output_type"] == "error"), None)


def refresh(script: Path, root: Path) -> Path:
    """Execute a percent script in `root`, where its figures land, and write the tidied notebook paired with it."""
    import jupytext
    import nbformat

    notebook = jupytext.read(script)
    notebook.metadata = {"kernelspec": KERNEL}
    target = script.parents[1] / f"{script.stem}.ipynb"
    with tempfile.TemporaryDirectory() as folder:
        nbformat.write(notebook, source := Path(folder) / target.name)
        executed = execute(source, root / "runs" / target.name, {}, cwd=root)
    with atomic_path(target) as scratch:
        scratch.write_bytes(f"{nbformat.writes(tidy(executed))}\n".encode())
    return target


def tidy(notebook: NotebookNode) -> NotebookNode:
    """Drop whatever differs between two runs or two machines, and whatever GitHub cannot show."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    repeats: Counter[str] = Counter()
    for cell in notebook.cells:
        repeats[cell.source] += 1
        cell.id = fingerprint(cell.source, repeats[cell.source])[:8]
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = _tidy_outputs(cell.outputs)
    return notebook


def _tidy_outputs(outputs: list[NotebookNode]) -> list[NotebookNode]:
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.output_type != "stream":
            if output.data and WIDGET_VIEW not in output.data:
                kept.append(output)
        elif output.name == "stdout" and kept and kept[-1].output_type == "stream":
            kept[-1].text += output.text  # where a stream is cut into pieces depends on timing
        elif output.name == "stdout":
            kept.append(output)
    for output in kept:
        if output.output_type == "stream":
            output.text = _portable(output.text)
        else:
            output.data.update({kind: _portable(text) for kind, text in output.data.items() if "text/" in kind})
            _compress_photographs(output.data)
    return [output for output in kept if output.get("text") != ""]


def _compress_photographs(data: dict[str, str]) -> None:
    """Replace a large PNG by a JPEG if that is far smaller, as it is for photographs and not for charts."""
    from PIL import Image

    png = base64.b64decode(data.get("image/png", ""))
    if len(png) > _LARGE_PICTURE:
        Image.open(io.BytesIO(png)).convert("RGB").save(jpeg := io.BytesIO(), "jpeg", quality=85, subsampling=0)
        if jpeg.tell() < len(png) / 2:
            data["image/jpeg"] = base64.b64encode(jpeg.getvalue()).decode()
            del data["image/png"]


def _portable(text: str) -> str:
    """`text` without this machine's folders, memory addresses and redrawn lines (progress bars)."""
    for folder, name in [(data_dir(), "data"), (CHECKOUT, "."), (Path.home(), "~")]:
        if folder:
            text = re.sub(rf"{re.escape(str(folder))}\b", name, text)
    return re.sub(r" at 0x[0-9a-fA-F]+|(?m:^.*\r(?!\n).*\n?)", "", text)
