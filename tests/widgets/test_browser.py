"""Drive all six widgets as a user would: in JupyterLab, in headless Chromium."""

import json
import os
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from PIL import Image

from combemb_lib.collection.store import Store

playwright = pytest.importorskip("playwright.sync_api", reason="driving a browser needs playwright")
expect = playwright.expect

PATIENCE = 120  # seconds, for a busy machine
HOSTILE = "<b>$x^2$</b>"  # a class name that is both HTML and maths
CELL = f"""
from dataclasses import replace
import numpy as np
from sklearn.linear_model import LogisticRegression
from combemb_lib import load_dataset, open_set_split
from combemb_lib.collection import Collection, write_demonstration
from combemb_lib.combemb.metaclasses import random_sets
from combemb_lib.baselines.codes.itq import ITQ
from combemb_lib.lessons.toy import toy_classes
from combemb_lib.lessons.explorers import meta_class_explorer, pair_explorer, partition_explorer, tsne_explorer
from combemb_lib.widgets.search import search_explorer

points, classes = toy_classes()
coarse = [LogisticRegression().fit(points[classes < 3], classes[classes < 3] == k) for k in range(3)]
directions = points / np.linalg.norm(points, axis=1, keepdims=True)
toy_map = dict(class_names=[*"ABCD", {HOSTILE!r}], seen=[0, 1, 2], novel=[3, 4], labels=classes)
data = replace(load_dataset("digits"), class_names=[*"0123", {HOSTILE!r}, *"56789"])
split = open_set_split(data.labels, novel=[1, 4, 5])
write_demonstration("photos", count=200)

display(
    partition_explorer(points, classes, 3, coarse),
    meta_class_explorer(dict(random=random_sets(7, 12, 4)), data, split),
    pair_explorer(dict(z=directions @ directions.T), classes, classes >= 3, 0.85),
    search_explorer(ITQ(bits=16).fit(data.inputs[split.train]), data, split),
    tsne_explorer(toy_map | dict(coordinates=dict(toy=points))),
    Collection("photos", "out", "pixels").review(),
)
"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        candidates = "chromium", "chromium-browser", "google-chrome", driver.chromium.executable_path
        path = next(filter(None, map(shutil.which, candidates)), None)
        if path is None:
            pytest.skip("no browser: install Chromium, or run `playwright install chromium`")
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """The address and the folder of a JupyterLab that has none of the user's settings."""
    folder = tmp_path_factory.mktemp("lab")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "widgets.ipynb")
    homes = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"), str(folder / "jupyter"))
    options = "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=os.environ | homes, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(folder.glob("jupyter/jpserver-*-open.html")):  # written just after the JSON
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.2)
        details = json.loads(next(folder.glob("jupyter/jpserver-*.json")).read_text())
        yield f"{details['url']}lab/tree/widgets.ipynb?token={details['token']}", folder
    finally:
        server.terminate()
        server.wait(PATIENCE)


def change(widget, action, text):
    """Do something, and wait for the caption to say `text` and for another picture."""
    picture = widget.locator("img")
    before = picture.get_attribute("src")
    action()
    expect(widget.locator("code")).to_contain_text(text)
    expect(picture).not_to_have_attribute("src", before)
    expect(picture).not_to_have_js_property("naturalWidth", 0)


def slide(widget, key):
    return lambda: widget.locator(".noUi-handle").press(key)


def sort_two_pages(page, results):
    """Untick a run of two, type a name, press Enter; then double-click, which must be one decision; then undo it."""
    grid, store = page.locator(".combemb-grid"), Store(results)
    grid.get_by_role("button", name="New groups").click()
    expect(grid).to_contain_text("What is new 1?")
    tiles = grid.get_by_role("checkbox")
    named = f"named {tiles.count() - 2} images “{HOSTILE}”"
    tiles.nth(0).click()
    tiles.nth(1).click(modifiers=["Shift"])
    page.keyboard.type(f"{HOSTILE}\n")
    expect(grid.get_by_role("status")).to_have_text(f"Saved: {named}.")
    grid.get_by_role("button", name="Sort").click()
    expect(grid.get_by_role("status")).to_be_empty()
    page.wait_for_timeout(500)  # sooner, even the first click would count as a repeat
    grid.get_by_role("button", name="None of these").or_(grid.get_by_role("button", name="Not a class")).dblclick(
        delay=200
    )
    expect(grid.get_by_role("status")).to_contain_text("Saved")
    page.keyboard.press("Control+z")
    expect(grid.get_by_role("status")).to_contain_text("Undone")
    store.catch_up()
    assert [step.summary for step in store.done] == [named] and len(store.undone) == 1


def test_every_widget_answers_in_jupyterlab(browser, lab):
    address, folder = lab
    page = browser.new_page(viewport={"width": 1400, "height": 3600})
    page.set_default_timeout(1000 * PATIENCE)
    expect.set_options(timeout=1000 * PATIENCE)
    page.goto(address)
    page.get_by_text("| Idle").wait_for()
    page.locator(".jp-Notebook .cm-content").first.press("Control+Enter")
    error = page.locator("[data-mime-type='application/vnd.jupyter.stderr']", has_text="Traceback")
    page.locator(".combemb-grid img").or_(error).first.wait_for()
    assert not error.all_inner_texts()

    toy = page.locator(".partition-explorer")
    change(toy, slide(toy, "ArrowRight"), "With M = 2")
    sets = page.locator(".meta-class-explorer")
    change(sets, slide(sets, "ArrowRight"), "random, set 1")
    pairs = page.locator(".pair-explorer")
    change(pairs, slide(pairs, "ArrowLeft"), "γ = 0.84")
    tsne = page.locator(".tsne-explorer")
    change(tsne, lambda: tsne.locator("select").last.select_option(index=1), f"100% {HOSTILE}.")

    search = page.locator(".search-explorer")
    change(search, lambda: search.locator("select").select_option(index=1), f"Query: {HOSTILE}, image 0")
    Image.linear_gradient("L").resize((2200, 2200)).convert("RGB").save(folder / "my query.png", compress_level=0)
    assert (folder / "my query.png").stat().st_size > 14e6  # more than Jupyter takes in one message

    def upload():
        with page.expect_file_chooser() as chooser:
            search.get_by_role("button", name="Upload").click()
        chooser.value.set_files(folder / "my query.png")

    change(search, upload, "Query: my query.png")
    change(search, slide(search, "ArrowRight"), f"Query: {HOSTILE}, image 1")
    change(search, upload, "Query: my query.png")

    sort_two_pages(page, folder / "out")

    assert page.locator(".jupyter-widgets b, .jupyter-widgets mjx-container").count() == 0
