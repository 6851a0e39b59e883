"""The lab: a lesson with its key lines left blank. A key line is one statement that ends in `# Key: a hint`."""

import re
from typing import Any

BLANK = "____"  # an undefined name, so a line that is still blank fails where it stands
_KEY_LINE = re.compile(r"^(?P<kept> *(?:return |[\w., ]+ = )?)\S.*?  # Key: (?P<hint>.*)$", re.MULTILINE)
_NOTE = (
    f"> **This is the lab version.** Replace each `{BLANK}` with one line of code, as its comment and the text above "
    "it describe. Then run the cell: the `check` at its end says what is wrong, if anything. "
    "`combemb copy` writes the same lesson with the answers."
)


def as_exercises(notebook: dict[str, Any]) -> dict[str, Any]:
    """A notebook's JSON, with blanks and without outputs. One that has no key lines comes back as it is."""
    if not any(_KEY_LINE.search(cell["source"]) for cell in notebook["cells"]):
        return notebook
    title, *rest = (_blanked(cell) if cell["cell_type"] == "code" else cell for cell in notebook["cells"])
    return notebook | {"cells": [title | {"source": f"{title['source']}\n\n{_NOTE}"}, *rest]}


def _blanked(cell: dict[str, Any]) -> dict[str, Any]:
    source = _KEY_LINE.sub(rf"\g<kept>{BLANK}  # \g<hint>", cell["source"])
    return cell | {"source": source, "outputs": [], "execution_count": None}
