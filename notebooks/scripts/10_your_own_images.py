# %% [markdown]
# # Your own images
#
# **You have a folder of pictures, and have sorted only some of them. What else is in there, and can you search it?**
#
# This notebook gives you three things: a search index, contact sheets of classes that you have not named yet, and a
# spreadsheet in which you correct them for a better round. You write no code. Set `dataset` in the next cell to your
# folder and choose *Run → Run All Cells*. Your folder is only ever read.
#
# Left as it is, the notebook writes a small folder of scanned digits and works on that, offline, in about a minute on
# two cores. Photographs first pass through DINOv2, a pretrained network (one download of about 90 MB), at a few
# photographs a second on each core and far faster on a GPU. Each one passes through once, so later rounds skip that
# wait. No earlier notebook is needed; [01](01_open_set_problem.ipynb) explains why the problem is hard.

# %% tags=["parameters"]
dataset = "digits"  # your folder, or a CSV of path and label; "digits" writes a demonstration folder
corrections = ""  # a sheet from an earlier round, once you have corrected it
query = ""  # an image file to search for; empty takes some of the collection's own
n_classes = 0  # how many classes there are in all, if you know; 0 estimates it
repeats = 2  # extra trainings spent on the estimate of quality; 0 skips it
bits = 48  # code length
profile = "quick"  # smoke or quick
seed = 0
settings = {}  # settings of CombEmbPlus, such as {"backbone": "resnet18.a1_in1k"}
device = "auto"
output_dir = "runs/own-images"  # any folder outside your own

# %%
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import display

from combemb_lib import load_index
from combemb_lib.backbones import DINOV2
from combemb_lib.cli import Parameters
from combemb_lib.collection import estimate_quality, load_collection, organise
from combemb_lib.collection.demonstration import correct_some, share_right, write_demonstration
from combemb_lib.datasets import SkippedFilesWarning, as_image_files, can_hide_classes, describe_skipped
from combemb_lib.plots import plot_collection, plot_proposals, plot_retrieval, save_contact_sheets
from combemb_lib.widgets import ClusterReviewer, LiveCurves

params = Parameters(globals(), corrections=str, query=str, n_classes=int, repeats=int)
warnings.simplefilter("ignore", SkippedFilesWarning)  # they are printed below instead


def source():
    """Your folder or sheet, or else the demonstration's folder."""
    return params.output_dir / "demonstration" if params.dataset in ("", "digits") else params.dataset


# %% [markdown]
# ## 1. What is in the folder?
#
# A folder's name is the label of the images in it. Loose images, and those in a folder called `unlabelled`, have none.
# You need at least two named classes, and five or more images in each is a good start.
#
# ```text
# photos/
#   robin/        IMG_0012.JPG  IMG_0340.JPG ...
#   wren/         IMG_0077.JPG ...
#   unlabelled/   everything else: more robins and wrens, and birds that have no folder yet
# ```
#
# Nested folders, `train`/`test` trees and CSV files [work too](../docs/own-images.md). Every file is opened now,
# before any training, and each one that cannot be used is named.

# %%
if source() != params.dataset:
    answers = write_demonstration(source())
data = load_collection(source(), params.corrections)
print(f"{len(data):,} images, {np.sum(data.labels < 0):,} of them unlabelled; {len(data.class_names)} named classes.")
print(f"Files skipped: {len(data.skipped)}\n{describe_skipped(data.skipped)}")
plot_collection(data)

# %% [markdown]
# Check that each row shows what its name says, since a wrong label is believed. In the demonstration, the last row
# holds digits that have no folder at all. Nobody has told the method which they are, or how many.
#
# ## 2. Which classes have no name yet?
#
# [CombEmbPlus](11_beyond_the_paper.ipynb) learns a short code for every image, from your labels and from which images
# look alike. The images are then grouped, with one group tied to each named class. Any further group is a *proposal*.
# Look-alike classes are easily counted as one, so a first round proposes two more groups than it estimates.
# The results go in a new folder each time, so no earlier round is ever overwritten.

# %%
data = load_collection(source(), params.corrections)
backbone = {"backbone": DINOV2} if source() == params.dataset else {}
model = params.config(method="combemb+", count_given=False, settings=backbone | params.settings).build(data)
result = organise(
    source(), params.output_dir, params.corrections, model, params.n_classes or None, callback=LiveCurves()
)
save_contact_sheets(result)
print(f"{result}\nWritten to {result.folder}:", *sorted(path.name for path in result.folder.iterdir()))
if result.new_classes:
    display(plot_proposals(result))

# %% [markdown]
# Each row runs from the group's surest image to its least sure, so strangers gather on the right. A row that shows one
# thing throughout is a class. Two rows of the same thing are one class in two poses or styles: give both the same
# name, which may be one that you already use. The `new-*.png` files show more of each group.
#
# The other unlabelled images were put with classes that you had named. Look at their right-hand ends too: this is
# where a new class hides when it resembles an old one. If you spot one, label a few of its images, or raise
# `n_classes`.

# %%
if joined := [name for name in data.class_names if len(result.members(name))]:
    display(plot_proposals(result, joined[:12]))

# %% [markdown]
# ## 3. Search
#
# The index keeps `bits` / 8 bytes and a path for each image. A query stays uncompressed, and scores a stored code $c$
# by adding up how well it agrees with each of the code's digits $c_m$:
#
# $$\text{score}(q, c) = \sum_m s_{m, c_m}(q).$$
#
# The cell reads the index back from its file, as another program would. A query can be any image file. One that is in
# the collection will usually find itself, or an image with the very same code.

# %%
index = load_index(result.folder / "index.safetensors")
own = [result.paths[rows[0]] for name in result.new_classes + data.class_names if len(rows := result.members(name))]
queries = as_image_files(params.query or own[:4] or result.paths[:4], data.inputs.shape[1:])
scores, ids = index.search(queries, k=9)
print("Best matches of the first query:", *(Path(path).name for path in index.paths[ids[0, :3]]))
plot_retrieval(queries, data.inputs, ids)

# %% [markdown]
# Searching for a class works before it has a name. Results with equal codes tie, and come in the order of their files.
#
# ## 4. How far can you trust this?
#
# Nobody knows the right answer for your unlabelled images. But you do know it for the labelled ones, so we hide a
# quarter of your named classes, train again, and see whether they come back.

# %%
if params.repeats and can_hide_classes(data.labels):
    display(estimate_quality(model, data, 1 if params.profile == "smoke" else params.repeats, params.seed).round(2))
else:
    print("No estimate: it needs three named classes, and repeats of 1 or more.")

# %% [markdown]
# *Search mAP* is 1 when a hidden class's images all come before any other. *Grouped right* is the share of images that
# land in their own class's group. If these are above about 0.8, expect proposals that need only a name; near 0.5,
# expect to sort by eye. The rows can differ a lot, since some classes are simply harder. Your unnamed classes may also
# be rarer, or more alike, than those that you found easy to name, so take the lower row seriously.
#
# ## 5. Correct it, and go round again
#
# Suggestions never become labels by themselves. There are two ways to make them so.
#
# **In a spreadsheet.** Open `labels.csv` from the round's folder and type into the `label` column; the captions above
# give each image's row. Proposals come first, surest at the top, so one name can be filled down. Leave empty whatever
# you are unsure of. Save as *CSV UTF-8*, set `corrections` to that file, and run all cells again.

# %%
sheet = pd.read_csv(result.sheet, nrows=5, dtype=str, keep_default_na=False).rename(index=lambda row: row + 2)
sheet.assign(path=[f"…/{Path(path).name}" for path in sheet.path])

# %% [markdown]
# **In the reviewer,** which appears here in a running notebook. Lower *Surest %* until only one class is on show, type
# its name, and press *Name*. *Reject* leaves a mixed group unlabelled. Each decision is saved at once, and the reviewer
# tells you which file to give as `corrections`.

# %%
if result.new_classes:
    display(ClusterReviewer(result))

# %% [markdown]
# Does correcting help? For the demonstration we know the answers, so the notebook can play the owner: it labels ten
# images of each group and runs a second round. Both rounds are scored on the images that are *still* unlabelled, so the
# corrected ones earn nothing.

# %%
if source() != params.dataset:
    second = organise(source(), params.output_dir, correct_some(result, answers), model)
    rest = np.flatnonzero(second.data.labels < 0)
    before, after = (share_right(each, answers, rest) for each in (result, second))
    print(f"Of {len(rest)} images, {before:.1%} were in the right group before, and {after:.1%} are now.")
    display(plot_proposals(second, sorted(set(second.data.class_names) - set(data.class_names)) or None))

# %% [markdown]
# The classes that had no folder now have names, and the images that were left unlabelled have followed the few that
# were labelled. Part of the gain is simply that groups of one class have merged.
#
# ## Takeaways
#
# - A few named classes are enough to search a whole collection and to have the rest grouped.
# - Hiding classes that you know is the way to measure quality on those that you do not.
# - A round's sheet holds all your labels so far. Correct the latest one, add photographs to your folder whenever you
#   like, and run again.
#
# ## Exercises
#
# **1.** The demonstration has ten classes. What will the proposals look like with `n_classes = 8`, and with 14?
#
# <details><summary>Answer</summary>
#
# With 8 there is room for one proposal, so the three unnamed digits must share it or join named classes. With 14 there
# are seven, and digits split by handwriting. Too many is the cheaper mistake: two groups merge when you give them one
# name, whereas a mixed group has to be sorted image by image.
# </details>
#
# **2.** You have time to label 20 more images. Should they be the surest of each group or the least sure?
#
# <details><summary>Answer</summary>
#
# A few of the surest, to give each proposal its name; then the least sure. Those hold most of the mistakes, and show
# where one class ends and the next begins. A sure image only repeats what the model already believes.
# </details>
#
# **3.** You rename your folders, add 100 photographs and run again. How many pass through DINOv2?
#
# <details><summary>Answer</summary>
#
# 100, since features are stored under each file's content. A sheet, however, finds images by their paths: after a
# rename, mend its `path` column with find and replace. Rows that no longer match a file are listed in step 1.
# </details>
