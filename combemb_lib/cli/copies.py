"""A user's own folder of notebooks, with the pages that they link to."""

import json
import posixpath
import re
from functools import partial
from pathlib import Path

from combemb_lib.cli.exercises import as_exercises
from combemb_lib.cli.notebooks import find
from combemb_lib.locations import NOTEBOOKS
from combemb_lib.storage import atomic_path

KIT = NOTEBOOKS.parent  # a checkout, or what a wheel bundles of one
_RELATIVE_LINK = re.compile(r"!?\[(?P<words>[^\[\]]*)\]\((?P<path>[\w./-]+)(?P<anchor>#[^)\s]*)?\)")


def copy_to(folder: Path, exercises: bool = False) -> list[Path]:
    """Copy the notebooks that `folder` lacks and return them. A file that is already there is left alone.

    The manual goes to `folder`/docs. With `exercises`, the lessons' key lines are left blank.
    """
    places = {source: source.name for source in find([])}
    places |= {page: f"docs/{page.name}" for page in KIT.glob("docs/*.md")}
    places |= {picture: f"docs/figures/{picture.name}" for picture in _linked_pictures()}
    missing = {source: folder / place for source, place in places.items() if not (folder / place).exists()}
    for source, target in missing.items():
        content, relink = source.read_bytes(), partial(_relink, source, places)
        if source.suffix == ".md":
            content = _RELATIVE_LINK.sub(relink, content.decode()).encode()
        elif source.suffix == ".ipynb":
            notebook = json.loads(content)
            for cell in notebook["cells"]:
                cell["source"] = "".join(cell["source"])
                if cell["cell_type"] == "markdown":
                    cell["source"] = _RELATIVE_LINK.sub(relink, cell["source"])
            content = json.dumps(as_exercises(notebook) if exercises else notebook, indent=1).encode()
        with atomic_path(target) as scratch:
            scratch.write_bytes(content)
    return [target for target in missing.values() if target.suffix == ".ipynb"]


def _linked_pictures() -> list[Path]:
    manual = "".join(page.read_text(encoding="utf-8") for page in KIT.glob("docs/*.md"))
    return [picture for picture in KIT.glob("figures/*.png") if f"/figures/{picture.name})" in manual]


def _relink(source: Path, places: dict[Path, str], link: re.Match[str]) -> str:
    """`link`, from the copy of `source` to the copy of its target. Of a link to anything else, the words stay."""
    place = places.get((source.parent / link["path"]).resolve())
    if place is None:
        return link["words"] if link["path"].startswith("../") else link[0]
    path = posixpath.relpath(f"/{place}", posixpath.dirname(f"/{places[source]}"))
    return link[0].replace(f"]({link['path']}", f"]({path}")
