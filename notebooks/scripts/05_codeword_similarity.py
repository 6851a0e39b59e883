# %% [markdown]
# # 5. Codeword similarity
#
# **Which classes share subcodes?**
#
# This follows [notebook 3](03_combinatorial_embedding.ipynb), and draws the supplement's Figure 1. It takes seconds on
# a CPU if that notebook's model is cached, and under a minute on two cores if not.
#
# A novel class was never given a code. If the idea of CombEmb is right, it has made one from the subcodes of the seen
# classes that it resembles.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
methods = ["combemb"]  # any with codes, your own as module.Class; each gets a Figure 1, and the text follows the first
split = 0  # reported (0, 1 or 2) or seeded (3 and up), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, and another method's under its name: {"steps": 300, "gpq": {"steps": 1000}}
classes = ["all"]  # or the names of the classes that Figure 1 shows
rows = "auto"  # all, or novel for the novel rows alone; auto is novel beyond 40 classes
published = ["auto"]  # our results to redraw: all, none or names; auto is all beside the groceries, else none
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import re

import numpy as np
from IPython.display import display

from combemb_lib.cli import Parameters
from combemb_lib.experiments import codeword_similarity, explain_codes, nearest_classes, run
from combemb_lib.lessons import load_single_label
from combemb_lib.plots import plot_codeword_similarity, plot_codewords, save_figure
from combemb_lib.studies import codeword_snapshot, published_snapshots, study, wanted_sources
from combemb_lib.widgets import LiveCurves, search_explorer

params = Parameters(globals(), methods=list, classes=list, rows=str, published=list[str])

# %% [markdown]
# ## From images to classes
#
# The images of one class do not all get the same code, so we let them vote. **Stated:** a class's *codeword* is, set by
# set, the commonest subcode among its unlabelled images $U_a$:
#
# $$w_m(a) = \mathrm{mode} \lbrace c_m(x) : x \in U_a \rbrace .$$
#
# This uses the hidden labels. That is fair here, since we are explaining a finished model and choosing nothing.

# %%
data, parts = load_single_label(params.config())
results = [run(each, LiveCurves()) for each in study(params.config(), params.methods)]
snapshots = {each.record["label"]: codeword_snapshot(each) for each in results}
result, codewords = results[0], snapshots[results[0].record["label"]]["codewords"]
codes, truth = result.model.encode(data.inputs[parts.unlabelled]), data.labels[parts.unlabelled]


def codeword(label):
    return [np.bincount(subcodes).argmax() for subcodes in codes[truth == label].T]


assert all(codeword(label) == codewords[label].tolist() for label in parts.novel)
plot_codewords(codewords, data.class_names, parts.novel)

# %% [markdown]
# Above the rule are the seen classes, and below it, in bold, the novel ones. A vote can hide a class that is cut in
# two, so we check how closely the images follow their codeword.

# %%
for kind, members in ("Seen", parts.seen), ("Novel", parts.novel):
    among = np.isin(truth, members)
    print(f"{kind} images have {np.mean(codes[among] == codewords[truth[among]]):.0%} of their class's subcodes.")

# %% [markdown]
# Read down a column of the picture, and you see what one subcode means: the classes that it groups. `explain_codes`
# spells that out for any method with codes, and names the classes that share a *whole* codeword. A search cannot tell
# those apart.

# %%
explain_codes(result)

# %% [markdown]
# ## Figure 1
#
# **Stated:** the similarity of two classes is the number of subcodes on which their codewords agree. The diagonal is
# left blank, and red boxes mark the two nearest classes of each novel class.
#
# $$\text{similarity}(a, b) = \sum_{m=1}^{M} \big[ w_m(a) = w_m(b) \big] .$$
#
# **Ours:** similar classes stand side by side. Small counts often tie, so a dotted box marks any class that is level
# with the second nearest.

# %%
similarity = (codewords[:, None] == codewords[None]).sum(axis=2)
assert np.array_equal(similarity, codeword_similarity(codewords))


def figure_1(snapshot, name, **options):
    """Draw and save it, and print the nearest classes of the first novel ones."""
    words, names, novel = snapshot["codewords"], snapshot["class_names"], snapshot["novel"]
    figure = plot_codeword_similarity(words, names, novel, **options)
    display(save_figure(figure, params.output_dir / f"figure1_{name}", snapshot.get("note")))
    shared = codeword_similarity(words)
    for label in novel[:6]:
        nearest = [f"{shared[label, other]} with {names[other]}" for other in nearest_classes(shared, label)[0]]
        print(f"Of its {words.shape[1]} subcodes, {names[label]} shares {' and '.join(nearest)}.")


subset = [] if params.classes == ["all"] else params.classes
for title, snapshot in snapshots.items():
    print(title)
    in_file_name = re.sub(r"[^\w+-]", "", title)
    figure_1(snapshot, f"{data.name}_{in_file_name}", classes=subset, rows=params.rows)

# %% [markdown]
# Read the bold rows. A cell with the full count means that a novel class has been swallowed by another class. A high
# count short of that is what the method hopes for: a codeword of its own, borrowed mostly from a relative. Small counts
# mean little, since with four meta-classes a set, a quarter of the subcodes agree by luck.
#
# ## One search, subcode by subcode
#
# The same holds for a single image. Below are a novel query and its results, with a row for each subcode. A dot means
# that the result has the query's subcode, and a cross that it has another. On the left are the seen classes that share
# that subcode with the query.

# %%
explorer = search_explorer(result.model, data, parts)
explorer.figure

# %% [markdown]
# A row that is also true of a seen class cannot identify the query. The combination of rows can, and the best results
# agree with the query on most of it. In JupyterLab, pick another query and look for one that fails, or upload a
# photograph of your own.

# %%
explorer

# %% [markdown]
# ## On the benchmarks
#
# **Stated:** in the supplement's figure of CIFAR-10, from a VGG trained on the images, dog is nearest to cat and then
# deer, and automobile is near airplane and ship. Hold that against our runs, which ship with the kit. Each is named for
# its data and preset, and [docs/results.md](../docs/results.md) says how it was made. With 100 classes the figure keeps
# the novel rows, and the columns that are nearest to one of them.

# %%
for source, snapshot in published_snapshots("codewords", wanted_sources(params.published, params.dataset)).items():
    print(f"\n{snapshot['title']}")
    figure_1(snapshot, f"published_{source}")

# %% [markdown]
# ## Takeaways
#
# - When training succeeds, a novel class settles on a codeword that no seen class has, and borrows most from the
#   classes that it resembles.
# - The count of shared subcodes is a coarse measure of likeness, and ties are common.
# - A novel class that shares every subcode with another class has been merged into it. Check, and do not assume.
#
# [Notebook 6](06_retrieval.ipynb) measures how good the search is.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** How many of 12 subcodes would two random codewords share, with $K = 4$? How often would they share 7 or more?
#
# <details><summary>Answer</summary>
#
# ```python
# from scipy.stats import binom
#
# print(binom.mean(12, 1 / 4), binom.sf(6, 12, 1 / 4))
# ```
#
# Three on average, and seven or more in 1.4% of pairs. So a cell of 3 or 4 means nothing, and one of 7 or 8 does.
#
# </details>
#
# **2.** Could you have drawn the seen-by-seen block of Figure 1 before CombEmb's main training?
#
# <details><summary>Answer</summary>
#
# ```python
# trained = run(params.config())
# learnt = codeword_snapshot(trained)["codewords"][trained.split.seen]
# print(f"{np.mean(learnt == trained.model.meta_class_sets_.T):.0%} of the seen subcodes are those that were taught")
# ```
#
# Yes, as far as the seen classes learn the codewords that [notebook 2](02_meta_classes.ipynb) gave them. Only the novel
# rows and columns are news.
#
# </details>
#
# **3.** Train with the meta-class loss alone. What happens to the share of their class's subcodes that novel images
# have?
#
# <details><summary>Answer</summary>
#
# ```python
# for each in study(params.config(), ["CombEmb", "Meta-class loss alone"]):
#     trained = run(each)
#     words, asked = codeword_snapshot(trained)["codewords"], trained.split.query
#     agreement = trained.model.encode(trained.data.inputs[asked]) == words[trained.data.labels[asked]]
#     print(f"{each.label}: {agreement.mean():.0%}")
# ```
#
# It drops. Nothing then gathers a novel class, so its images scatter over the codes of several seen classes.
#
# </details>
