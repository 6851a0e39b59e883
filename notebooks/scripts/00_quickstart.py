# %% [markdown]
# # 0. Quickstart
#
# **Can three bytes per photograph find products that nobody labelled?**
#
# You need no background, no download and no GPU: choose *Run → Run All Cells*, and wait a few seconds. The model is
# `CombEmbPlus`, the one we recommend for real work. It is **our extension, not the paper's method**. The lessons that
# follow build the paper's `CombEmb`, which has the same interface.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of CombEmbPlus, such as {"steps": 1000}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
from combemb_lib import CombEmbPlus
from combemb_lib.cli import Parameters
from combemb_lib.devices import describe_device
from combemb_lib.lessons import plot_groups, plot_searches
from combemb_lib.plots import save_figure
from combemb_lib.widgets import search_explorer

params = Parameters(globals())  # params.bits is the variable `bits` as it is now, checked

# %% [markdown]
# ## Train
#
# The default data are 800 photographs from grocery shops ([credit](../docs/data.md)), each already turned into a
# feature vector by DINOv2, a pretrained network. We hide every label of a quarter of the classes, which makes them
# *novel*, and half the labels of the *seen* ones. Nothing tells the model which unlabelled images are novel.

# %%
data, parts = params.config(method=CombEmbPlus).load()  # load_dataset, then open_set_split
X, y = data.inputs[parts.train], parts.training_labels(data.labels)  # -1 means unlabelled

recipe = params.recipe(CombEmbPlus, data)  # what profile, preset and settings change: by default, nothing
model = CombEmbPlus(bits=params.bits, random_state=params.seed, device=params.device, **recipe).fit(X, y)
print(parts, f"Trained on {describe_device(model.device)}", sep="\n")

# %% [markdown]
# ## Search
#
# The index keeps nothing of an image but its short code. The queries are novel images that training never saw, and the
# hidden labels come out only now, to tick the results.

# %%
index = model.build_index(data.inputs[parts.unlabelled])
scores, ids = index.search(data.inputs[parts.query], k=10)

print(index)
save_figure(plot_searches(data, parts.query, parts.unlabelled[ids]), params.output_dir / "quickstart")

# %% [markdown]
# In JupyterLab, pick any query. Each line under the results is one byte of the query's code, with a dot where a result
# has the same. Good results often have other bytes: many values stand for nearly the same thing, and the search
# compares what they stand for. You can also upload a photograph; the first one downloads DINOv2 (90 MB).

# %%
search_explorer(model, data, parts)

# %% [markdown]
# ## Discover
#
# `discover` puts every image in a group, and numbers the seen classes first. Each row below is a random sample of one
# further group, with the true classes underneath.

# %%
groups = model.discover(X, y)

new = sorted(set(groups[groups >= len(model.classes_)]))
print(f"{len(new)} new classes proposed; {len(parts.novel)} were hidden.")
plot_groups(data, parts.train, groups, new)

# %% [markdown]
# ## Next
#
# - [Notebook 1](01_open_set_problem.ipynb) starts the course, in which you build the paper's method yourself.
# - [Notebook 10](10_your_own_images.ipynb) sorts and searches a folder of your own photographs.
# - [Notebook 12](12_benchmarks.ipynb) compares the methods with simple controls, which are strong on such features.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** How large is the index of a million images? And their features, at 384 float32 numbers each?
#
# <details><summary>Answer</summary>
#
# At 24 bits, 3 MB against 1,536 MB.
#
# ```python
# print(index.codes.nbytes / len(index), "MB against", 384 * 4, "MB")
# ```
#
# </details>
#
# **2.** Three bytes say little more than an image's class. What would six add?
#
# <details><summary>Answer</summary>
#
# Hardly a better class, but the image's look. From 48 bits up, the results are ordered within their class, and classes
# that training never met are found too. Here is how often the very nearest image is among the ten:
#
# ```python
# from sklearn.metrics.pairwise import cosine_similarity
#
# for length in 24, 48:
#     other = CombEmbPlus(bits=length, **recipe).fit(X, y)
#     queries, database = data.inputs[parts.query], data.inputs[parts.unlabelled]
#     nearest = cosine_similarity(queries.reshape(len(queries), -1), database.reshape(len(database), -1)).argmax(1)
#     print(length, (other.build_index(database).search(queries)[1] == nearest[:, None]).any(1).mean())
# ```
#
# </details>
#
# **3.** What must you keep, to search again tomorrow without training?
#
# <details><summary>Answer</summary>
#
# One file, since an index is saved with its model.
#
# ```python
# from combemb_lib import load_index
#
# index.save(params.output_dir / "index.safetensors")
# print(load_index(params.output_dir / "index.safetensors").search(data.inputs[parts.query], k=10)[1][0], ids[0])
# ```
#
# </details>
