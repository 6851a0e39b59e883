# %% [markdown]
# # Your own images
#
# **You have a folder of pictures, and have sorted a few of them. How do you sort the rest in the fewest clicks?**
#
# Set `dataset` in the next cell to your folder and choose *Run → Run All Cells*. You get a grid that offers a page of
# thumbnails under one name, and learns from each answer. Then you export class folders, search, and name tomorrow's
# photographs. You write no code. Every decision is saved at once, and your folder is only ever read.
#
# Left as it is, the notebook works on 735 shop photographs that come with the kit, offline, in about a minute on two
# cores. Your own photographs first pass through DINOv2, a pretrained network (one download of about 90 MB), at a few a
# second on each core and far faster on a GPU. Each passes through once. No earlier notebook is needed;
# [the manual](../docs/own-images.md) has the details.

# %% tags=["parameters"]
dataset = "groceries"  # your folder, or a sheet of path and label; "groceries" and "digits" are demonstrations
output_dir = "runs/own-images"  # where your decisions are kept: any folder outside your own
unlabelled = ""  # the folder that holds your unsorted images, if its name is an unusual one
corrections = ""  # a sheet that you have edited, to import
export = ""  # a new folder, or a .csv or .xlsx file, to export to
later = ""  # a file or folder of later images, to name
query = ""  # an image file to search for; empty takes one of the collection's own
make_round = True  # also train a model and write a round (step 5); False if you only sort
n_classes = 0  # how many classes the round should find in all, if you know
repeats = 2  # extra trainings spent on the round's estimate of quality; 0 skips it
bits = 48  # the round's code length
profile = "quick"  # smoke or quick
seed = 0
settings = {}  # settings of CombEmbPlus; the grid uses its backbone too, as in {"backbone": "resnet18.a1_in1k"}
device = "auto"

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

from IPython.display import display

from combemb_lib import load_index
from combemb_lib.backbones import fastest_dinov2
from combemb_lib.cli import Parameters
from combemb_lib.collection import (
    Collection,
    estimate_quality,
    organise,
    play_owner,
    write_demonstration,
    write_groceries,
)
from combemb_lib.datasets import can_hide_classes
from combemb_lib.plots import plot_collection, plot_files, plot_progress, plot_proposals, save_contact_sheets
from combemb_lib.widgets import LiveCurves

params = Parameters(
    globals(),
    unlabelled=str,
    corrections=str,
    export=str,
    later=str,
    query=str,
    make_round=bool,
    n_classes=int,
    repeats=int,
)

# %% [markdown]
# ## 1. Open the folder
#
# A folder's name is the label of the images in it. Loose images have none, nor do those in a folder with a name such as
# `unlabelled` or `Unsorted`. Five images in each of a few classes is a good start, and none at all works too.
#
# ```text
# photos/
#   robin/        IMG_0012.JPG  IMG_0340.JPG ...
#   wren/         IMG_0077.JPG ...
#   Unsorted/     everything else: more robins and wrens, and birds that have no folder yet
# ```
#
# Nested folders, `train`/`test` trees and sheets [work too](../docs/data.md). Each file that cannot be used is named.

# %%
source, answers, tomorrow, backbone = params.dataset, None, None, fastest_dinov2(params.device)
if params.dataset in ("", "groceries"):
    answers = write_groceries(params.output_dir / "groceries")
    source, tomorrow = (params.output_dir / "groceries" / part for part in ("photos", "tomorrow"))
elif params.dataset == "digits":
    source, backbone = params.output_dir / "demonstration", "pixels"
    answers = write_demonstration(source)
backbone = params.settings.get("backbone", backbone)

pile = [params.unlabelled] if params.unlabelled else None
photos = Collection(source, params.output_dir, backbone, params.device, params.corrections, unlabelled=pile)
print(photos)
plot_collection(photos.dataset())

# %% [markdown]
# In the demonstration, five kinds of product have no folder, and two photographs lie in the wrong one. Nobody has told
# the method which.
#
# ## 2. Sort
#
# Each page holds images that are probably one class, under the name on offer. This is the page that comes next:

# %%
paths, offer = photos.next_page()
if paths:
    print(f"On offer: {offer or 'no name yet'}")
    display(plot_files(paths))

# %% [markdown]
# Click the strangers to untick them, and press **Enter**. To give another name, just start typing. Unticking teaches it
# as much as ticking does. Hover over an image to enlarge it, find its look-alikes or discard it, and open a class on
# the left to page through it, rename, merge or split it. *Keys* lists the keys, and *Undo* reaches back through every
# session.
#
# Stop whenever you like. To carry on another day, run the notebook down to this cell.

# %%
photos.review()

# %% [markdown]
# You need not confirm every image. The bar above the grid estimates how many of the others still have a wrong
# suggestion, or none: stop when you can live with that number. Can it be trusted? For the demonstration we know the
# answers, so a simulated owner can sort a scratch copy, with Enter as one action, each click as one and a name as two.

# %%
if answers:
    with TemporaryDirectory() as scratch:
        history = play_owner(Collection(source, scratch, backbone, params.device), answers)
    pages, actions, images = len(history) - 1, history.actions.iloc[-1], history.unconfirmed.iloc[0]
    print(f"She confirmed {images} images in {pages} pages and {actions} actions.")
    display(plot_progress(history))

# %% [markdown]
# Compare the solid line, which only the simulation knows, with the dashed one, which you see. Both fall far sooner
# than the dotted one: most later pages only confirm what was already right. [Harder
# collections](../docs/sorting.md) take more actions an image.
#
# ## 3. Check
#
# A wrong label is believed, and spreads. So each labelled image is judged as if it had no label, and those that would
# then get another name are listed. The grid has a tab for them, in which one Enter mends or clears a page. Run this
# cell and the later ones again after sorting.

# %%
suspects = photos.suspects().head(5)
print(f"Labels that are probably wrong: {len(photos.suspects())}")
if len(suspects):
    display(plot_files(suspects.path, suspects.label + " → " + suspects.suggestion, columns=4))

# %% [markdown]
# Strays are the images least like any other, where junk gathers. Near duplicates and classes that get mixed up have
# tabs too.

# %%
print(f"Near duplicates: {len(photos.duplicates())}")
print("Mixed up:", ", ".join(f"{pair.label} with {pair.other}" for pair in photos.confusions().head(3).itertuples()))
strays = photos.strays(8)
plot_files(strays.path, strays.label)

# %% [markdown]
# ## 4. Use it
#
# **Export.** Set `export` to a new folder, and it gets copies in `confirmed/NAME` and `suggested/NAME`, so a guess is
# never mistaken for your word. A `.csv` or `.xlsx` name gives this table instead. You can type into its `label` column
# and hand it back as `corrections`: only the cells that you changed count.

# %%
if params.export:
    print(f"Exported to {photos.export(params.export)}")
table = photos.table()
table.assign(path=[Path(path).name for path in table.path]).sample(min(5, len(table)), random_state=0).round(2)

# %% [markdown]
# **Name later images.** Each gets one of your classes, or *something new*. The demonstration's pineapples are a
# product that the collection does not have. Classes that you have not named yet count as new too, unless they closely
# resemble a named one, as milk does juice: so predict after sorting.

# %%
if files := params.later or tomorrow:
    predicted = photos.predict(files)
    display(plot_files(predicted.path[:24], predicted.suggestion[:24], columns=6))

# %% [markdown]
# **Search.** Any image file can be the query, and its class needs no name. The captions give each look-alike's cosine
# similarity, closest first.

# %%
wanted = params.query or photos.table().path.iloc[-1]
found = photos.search(wanted, k=7)
plot_files([wanted, *found.path], ["query", *found.similarity.map("{:.2f}".format)])

# %% [markdown]
# ## 5. A round: a few bytes an image
#
# The grid keeps hundreds of numbers for each image. A *round* trains [CombEmbPlus](11_beyond_the_paper.ipynb) on your
# labels so far, and writes an index of `bits` / 8 bytes an image, which another program can search without your folder.
# It adds a sheet, and a contact sheet of each class that has no name yet. Each round gets a new folder.

# %%
result, data = None, photos.dataset()
if params.make_round and len(data.class_names) >= 2:
    model = params.config(method="combemb+", count_given=False, settings={"backbone": backbone}).build(data)
    result = organise(source, params.output_dir, None, model, params.n_classes or None, LiveCurves())
    save_contact_sheets(result)
    print(f"{result}\nWritten to {result.folder}:", *sorted(path.name for path in result.folder.iterdir()))
    if result.new_classes:
        display(plot_proposals(result))
else:
    print("No round: it needs make_round = True, and two named classes.")

# %% [markdown]
# Each row runs from the group's likeliest image to its least likely, so strangers gather on the right. A caption is the
# image's row in the round's `labels.csv`; whatever you type into that sheet is taken in by itself.
#
# The next cell reads the index back from its file, and repeats the search with the codes alone. Images with the same
# code tie, so expect the right class rather than the closest look-alikes.

# %%
if result:
    index = load_index(result.folder / "index.safetensors")
    scores, ids = index.search(wanted, k=7)
    display(plot_files([wanted, *index.paths[ids[0]]], ["query", *(f"{score:.2f}" for score in scores[0])]))

# %% [markdown]
# How good are those codes for classes that have no name? Nobody knows the answer for your unlabelled images. But you do
# for the labelled ones, so we hide a quarter of your classes, train again, and see whether they come back.

# %%
if result and params.repeats and can_hide_classes(result.data.labels):
    trainings = 1 if params.profile == "smoke" else params.repeats
    display(estimate_quality(result.model, result.data, trainings, params.seed).round(2))
else:
    print("No estimate: it needs a round, three named classes, and repeats of 1 or more.")

# %% [markdown]
# *Search mAP* is 1 when a hidden class's images all come before any other. *Grouped right* is the share of images that
# land in their own class's group. Your unnamed classes may be rarer, or more alike, than those that you found easy to
# name, so take the lower figures seriously.
#
# ## Takeaways
#
# - Confirming a page is far cheaper than labelling its images, and each answer improves the pages after it.
# - Stop by the estimate of what is still wrong. The export keeps suggestions apart from what you confirmed.
# - Decisions are kept under each image's content: move, rename or add photographs, and run the notebook again.
#
# ## Exercises
#
# **1.** How many more actions would the simulated owner need if none of the photographs had a label to begin with?
#
# <details><summary>Answer</summary>
#
# ```python
# if answers:
#     with TemporaryDirectory() as scratch:
#         unnamed = Collection(Path(source) / "unlabelled", scratch, backbone)
#         print(play_owner(unnamed, answers).actions.iloc[-1], "actions, against", history.actions.iloc[-1])
# ```
#
# Not many more. Labels that you start with mostly save you from typing each class's name once.
# </details>
#
# **2.** You export a sheet, name 100 more images in the grid, and then import the sheet with one cell changed. How many
# labels change?
#
# <details><summary>Answer</summary>
#
# One. Each row records the label with which it was written, so the 100 blanks that you never touched erase nothing.
# </details>
#
# **3.** You rename your folders, add 100 photographs and run again. How many pass through DINOv2, and how many
# decisions are lost?
#
# <details><summary>Answer</summary>
#
# 100, and none: features and decisions are both stored under each file's content. Editing a photograph does change its
# content, so it returns as a new image.
# </details>
