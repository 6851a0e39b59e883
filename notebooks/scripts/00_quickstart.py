# %% [markdown]
# # 0. Quickstart
#
# **Can three bytes per image find classes that nobody labelled?**
#
# We hide three classes, train a model on the rest, search for the hidden ones and group them. You need no background,
# no download and no GPU, and about a minute on two cores.
#
# The model is `CombEmbPlus`, the one we recommend for real work. It is **our extension, not the paper's method**:
# it keeps CombEmb's codes and search, and trains them with another objective. Notebooks 1 to 8 teach the paper's
# `CombEmb`, which has the same interface, and [notebook 11](11_beyond_the_paper.ipynb) explains the difference.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of the method, such as {"steps": 1000}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import tempfile

import numpy as np
from IPython.display import display

from combemb_lib import CombEmbPlus, load_model
from combemb_lib.cli import Parameters
from combemb_lib.discovery import cluster_accuracy
from combemb_lib.experiments import load_results, run, table
from combemb_lib.lessons import examples, load_single_label
from combemb_lib.plots import dot_plot, plot_contact_sheet, plot_retrieval, save_figure
from combemb_lib.retrieval import evaluate_codes
from combemb_lib.studies import CONTROL_ROWS, METHOD_ROWS, select
from combemb_lib.widgets import LiveCurves

params = Parameters(globals())  # params.bits is `bits` as it is now, checked

# %% [markdown]
# ## Hide some classes
#
# The default data are the small handwritten numerals that come with scikit-learn. Half the images of each *seen* class
# keep their label. The *novel* classes have no labels at all: half of their images are mixed in with the unlabelled
# ones, and the rest are kept back as queries. In `y`, -1 means "no label".

# %%
data, parts = load_single_label(
    params.config(method="combemb+")
)  # load_dataset(dataset), then open_set_split(data.labels, novel, seed)
X, y = data.inputs[parts.train], parts.training_labels(data.labels)
names = np.array([*data.class_names, "?"])  # so that -1 reads "?"

print(parts)
print("Novel classes:", ", ".join(names[parts.novel]))
shown = np.random.default_rng(params.seed).permutation(len(y))[:16]
plot_contact_sheet(X, [shown], captions=[names[y[shown]]])

# %% [markdown]
# That is all the model gets. Nothing tells it which of the images marked "?" are of a new class, or how many new
# classes there are.
#
# ## Train
#
# Every method in the kit is a scikit-learn estimator.

# %%
data, parts = load_single_label(params.config(method="combemb+"))
X, y = data.inputs[parts.train], parts.training_labels(data.labels)

model = CombEmbPlus(
    bits=params.bits, random_state=params.seed, device=params.device, **params.recipe(CombEmbPlus, data)
)
model.fit(X, y, callback=LiveCurves())

index = model.build_index(data.inputs[parts.unlabelled])
print(index)
print("The first image's code:", *index.digits[0])

# %% [markdown]
# The index keeps nothing of an image but that short code.
#
# ## Search
#
# We ask with the first query of each novel class. The true labels come out only now, to mark the results.

# %%
asked = np.concatenate(examples(data.labels, parts.query, parts.novel[:4]))
scores, ids = index.search(data.inputs[asked], k=10)

found = data.labels[parts.unlabelled][ids]
titles = [f"novel: {name}" for name in names[data.labels[asked]]]
database = data.inputs[parts.unlabelled]
figure = plot_retrieval(data.inputs[asked], database, ids, found == data.labels[asked, None], titles, names[found])
save_figure(figure, params.output_dir / "quickstart")

# %% [markdown]
# A tick marks a result of the query's class. A few rows prove little, so we score every query by mean average precision
# (mAP), which is 1 when all the images of the query's class come first. A score means most beside simple controls: a
# random order, the inputs compared as they are, and two kinds of ordinary compression to the same size (PQ, or product
# quantisation).

# %%
tables = model.score_tables(data.inputs[parts.query])
mean_ap = evaluate_codes(tables, index.digits, data.labels[parts.query], data.labels[parts.unlabelled]).map

print(f"mAP of the novel queries ({data.name}, {params.profile} profile, one run)")
for label in "Chance", "Uncompressed", "PQ", "PQ, byte pieces":
    print(f"  {run(params.config(method='combemb+').replace(**CONTROL_ROWS[label])).scores['map']:.3f}  {label}")
print(f"  {mean_ap:.3f}  CombEmbPlus")

# %% [markdown]
# ## Discover
#
# `discover` gives every image a group, estimates how many groups there are, and says which of them are new. Each row
# below is a random sample of one proposed class, with the true classes underneath.

# %%
groups = model.discover(X, y)
truth = data.labels[parts.train]
scored = (y == -1) & (truth >= 0)
accuracy = cluster_accuracy(truth[scored], groups[scored], parts.seen)

new = np.unique(groups[model.discovery_.is_novel])
print(f"New classes: {len(new)} proposed, {len(parts.novel)} hidden.")
print(f"Unlabelled images in the right group: {accuracy.seen:.0%} of the seen, {accuracy.novel:.0%} of the novel.")
if len(new):
    rows = examples(groups, np.random.default_rng(params.seed).permutation(len(y)), new[:6], count=14)
    display(plot_contact_sheet(X, rows, [f"group {g}" for g in new[:6]], [names[truth[row]] for row in rows]))

# %% [markdown]
# The groups follow what the images look like. So one class that is written in two styles can come back as two groups,
# and a look-alike can slip in. If you know the number of classes, pass `n_classes`.
#
# ## Keep it
#
# A model is one file, and so is an index (`index.save`, `load_index`).

# %%
with tempfile.TemporaryDirectory() as folder:
    model.save(f"{folder}/model.safetensors")
    restored = load_model(f"{folder}/model.safetensors").set_params(device=params.device)
assert np.array_equal(restored.encode(data.inputs[asked]), model.encode(data.inputs[asked]))

# %% [markdown]
# ## On photographs
#
# These scores ship with the kit: the same task on CIFAR and on bird photographs, as features from a
# frozen DINOv2 network, at 24 bits. [Notebook 12](12_benchmarks.ipynb) has them all, with how they were measured.

# %%
measured = load_results("retrieval", datasets=["cifar10-features", "cifar100-features", "cub100-features"])
measured = select(measured[measured.bits.fillna(24) == 24], [*CONTROL_ROWS, *METHOD_ROWS])
dot_plot(table(measured, columns="dataset"))

# %% [markdown]
# ## Takeaways
#
# - `fit(X, y)` takes images or feature vectors, with -1 for the unlabelled ones. `build_index`, `search` and `discover`
#   do the rest.
# - The labels of some classes, and unlabelled images of the others, are enough to learn a code for both.
# - Read a score beside its controls. On strong features the simple ones are already good.
#
# Without the notebook's parameters and pictures, the whole job is:
#
# ```python
# from combemb_lib import CombEmbPlus, load_dataset, open_set_split
#
# data = load_dataset("digits")
# split = open_set_split(data.labels, novel=[1, 4, 5], seed=0)
# X, y = data.inputs[split.train], split.training_labels(data.labels)
#
# model = CombEmbPlus(bits=24, random_state=0).fit(X, y)
# scores, ids = model.build_index(data.inputs[split.unlabelled]).search(data.inputs[split.query], k=10)
# groups = model.discover(X, y)
# ```
#
# Next, [notebook 1](01_open_set_problem.ipynb) starts the course, and [notebook 10](10_your_own_images.ipynb) does all
# this for a folder of your own photographs.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** How large is the index of a million images at 24 bits? And as 384 float32 features each?
#
# <details><summary>Answer</summary>
#
# 3 MB against 1,536 MB. Check the first with `index.codes.nbytes / len(index)`.
#
# </details>
#
# **2.** Print `scores[0]`, the scores of the first query's results. Will they all differ?
#
# <details><summary>Answer</summary>
#
# No. Images with the same code get the same score, and training gives much of a class the same code. The index can
# tell you the class of an image, but hardly which member of that class is most like it.
#
# </details>
#
# **3.** Set `split = 1` at the top and run everything again. Which of the mAP scores will stay about the same?
#
# <details><summary>Answer</summary>
#
# Chance, which depends only on the class sizes. The others depend on how much the hidden classes resemble
# the rest. This is why the kit's tables average three splits.
#
# </details>
