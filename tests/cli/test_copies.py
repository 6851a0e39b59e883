import re

import nbformat
from markdown_it import MarkdownIt

from combemb_lib.cli import command as cli
from combemb_lib.cli import notebooks
from combemb_lib.cli.exercises import as_exercises


def links(path):
    """The relative links of a page or a notebook, as a Markdown renderer finds them."""
    if path.suffix == ".md":
        text = path.read_text(encoding="utf-8")
    else:
        text = "\n\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    return re.findall(r'(?:href|src)="(?!\w+:|#)([^"#]*)', MarkdownIt().render(text))


def test_every_link_in_a_copied_folder_leads_to_a_file_in_it(tmp_path):
    cli.main(["copy", str(tmp_path)])
    pages = [*tmp_path.glob("*.ipynb"), *tmp_path.glob("docs/*.md")]
    targets = [(page.parent / link).resolve() for page in pages for link in links(page)]
    assert [target for target in targets if not (target.is_file() and target.is_relative_to(tmp_path))] == []
    assert {".md", ".ipynb"} <= {target.suffix for target in targets}
    for source in notebooks.find([]):
        assert len(links(tmp_path / source.name)) == len(links(source)), f"{source.name} links beyond the manual."


def test_key_lines_become_blanks_and_outputs_go():
    lines = {
        "    a, self.b = f(x, k=1)  # Key: two things": "    a, self.b = ____  # two things",
        "    return x == y  # Key: (B,) bool": "    return ____  # (B,) bool",
        "loss.backward(retain_graph=True)  # Key: gradients": "____  # gradients",
        "kept = 1  # a comment": "kept = 1  # a comment",
    }
    code = {"cell_type": "code", "source": "\n".join(lines), "outputs": ["the answer"], "execution_count": 1}
    title, blanked = as_exercises({"cells": [{"cell_type": "markdown", "source": "# A lesson"}, code]})["cells"]
    assert blanked["source"].splitlines() == list(lines.values()) and blanked["outputs"] == []
    assert title["source"].startswith("# A lesson") and "lab version" in title["source"]
