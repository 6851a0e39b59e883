# %% [markdown]
# # 6. How good is the search?
#
# Every query here comes from a class that had no labels in training. Does a code of three bytes still find its
# relatives, and does it beat something far simpler? This lesson builds the score, mean average precision (mAP), and
# draws the supplement's Figures 2 and 3.
#
# **Before this:** the split ([notebook 1](01_open_set_problem.ipynb)) and the codes
# ([notebook 3](03_combinatorial_embedding.ipynb)). **Time:** under a minute on two CPU cores in the quick profile,
# which made the outputs below; seconds once the runs are cached.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = [24]  # one code length, or several such as [12, 24, 48]
methods = ["gpq", "combemb"]  # names, published rows' labels or your own as module.Class; the controls always run
baseline = "combemb"  # the row from which the others' differences are taken
split = 0  # reported (0, 1 or 2) or seeded (3 and up), or a list of novel classes
all_splits = False  # average over the three reported splits instead
n_splits = 0  # or over this many: the reported ones, then seeded ones
seed = [0]  # one seed or several
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, and another method's under its name: {"steps": 300, "gpq": {"steps": 1000}}
latex = {"bold_best": True, "repeat_counts": False}  # also percent, deviation and caption
published = ["auto"]  # our results to redraw: all, none or names; auto is all beside the groceries, else none
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
from itertools import permutations

import numpy as np
from IPython.display import display

from combemb_lib.cli import Parameters
from combemb_lib.experiments import class_table, compare, named_rows, run, sweep, table
from combemb_lib.plots import (
    dot_plot,
    pictures_of,
    plot_class_scores,
    plot_comparison,
    plot_retrieval,
    pr_curves,
    precision_curves,
    save_figure,
)
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.studies import CONTROL_ROWS, by_input, published_runs, select, study, wanted_sources, wanted_splits

params = Parameters(
    globals(),
    bits=list[int],
    methods=list,
    baseline=str,
    all_splits=bool,
    n_splits=int,
    seed=list[int],
    latex=dict,
    published=list[str],
)

# %% [markdown]
# ## One search
#
# The database is the unlabelled images, of seen and novel classes alike. Each is stored as $M$ subcodes
# $c_1, \dots, c_M$ and nothing else. The query is *not* rounded to subcodes: it keeps its similarity $s_{m,k}$ to every
# prototype, and scores a stored code by looking up one number for each subcode,
#
# $$\text{score}(c) = \sum_{m=1}^{M} s_{m,\,c_m}.$$
#
# This is called asymmetric search. Only one side has to be small, so only one side pays for rounding.

# %%
result = run(params.config())
data, model, random = result.data, result.model, np.random.default_rng(result.config.seed)
queries, database = random.permutation(result.split.query)[:200], random.permutation(result.split.unlabelled)

lookup = model.score_tables(data.inputs[queries])  # s: (queries, M, K)
codes = model.encode(data.inputs[database])  # c: (database, M)
scores = sum(lookup[:, m, codes[:, m]] for m in range(codes.shape[1]))

index = model.build_index(data.inputs[database])
assert np.allclose(scores, index.scores(data.inputs[queries]), atol=1e-4)

# %% [markdown]
# A result is *relevant* if it shares a novel class with the query. The hidden labels say so; the model never saw them.

# %%
novel = result.split.novel
has_class = data.labels[:, novel] > 0 if data.labels.ndim == 2 else data.labels[:, None] == novel
relevant = has_class[queries] @ has_class[database].T  # (queries, database)

pictures, (_, found) = pictures_of(data), index.search(data.inputs[queries[:4]], k=12)
plot_retrieval(pictures[queries[:4]], pictures[database], found, np.take_along_axis(relevant[:4], found, 1))

# %% [markdown]
# The top of a list is the easy part. To judge the whole ranking we need a number.
#
# ## Average precision, and the trouble with ties
#
# Walk down the ranking, and at each of the $R$ relevant items note the share of relevant ones so far. If the $i$-th
# stands at rank $r_i$, then
#
# $$\text{AP} = \frac{1}{R} \sum_{i=1}^{R} \frac{i}{r_i},$$
#
# and mAP is the mean over the queries. But images with the same code get the same score, and nothing says which comes
# first. Take four tied items, two of them relevant:


# %%
def average_precision(ranked_relevance):
    ranks = np.flatnonzero(ranked_relevance) + 1
    return np.mean(np.arange(1, len(ranks) + 1) / ranks)


by_order = [average_precision(order) for order in permutations([1, 1, 0, 0])]
print(f"worst order {min(by_order):.4f}, best {max(by_order):.4f}, mean of all orders {np.mean(by_order):.4f}")
assert np.isclose(np.mean(by_order), mean_average_precision([[0, 0, 0, 0]], [1], [1, 1, 0, 0]))

# %% [markdown]
# **Our choice:** the kit always reports that mean over orders, which has a closed form (He et al., 2018), so no score
# depends on how the database happens to be stored. The supplement does not say how it breaks ties. Here is how much
# the order could move our own result:

# %%
answerable = relevant.any(axis=1)
for order, tie_break in {"relevant last": relevant, "relevant first": ~relevant}.items():
    rankings = np.take_along_axis(relevant, np.lexsort((tie_break, -scores)), 1)[answerable]
    print(f"{order:>14}: mAP {np.mean([average_precision(ranking) for ranking in rankings]):.3f}")
print(f"{len(database):,} images share {len(np.unique(codes, axis=0)):,} codes")

# %% [markdown]
# The gap grows as more images, of different classes, share a code: with fewer bits, or when training collapses.
#
# ## Compared with what?
#
# A score means little until something simple stands beside it. Every table in the kit carries these controls.
#
# | Row | What it stores | Labels used |
# |---|---|---|
# | Chance | nothing: every image ties | none |
# | Uncompressed | the whole feature vector (for small images, the pixels), compared by cosine | none |
# | PQ, OPQ, ITQ | that vector, in the same bits, by classic quantisers; PQ's subcodes take 4 bits, or a byte | none |
# | Cluster id | the image's cluster under semi-supervised k-means | seen ones, and the true number of classes |
#
# GPQ, the paper's rival, learns product-quantisation codes from the same labelled and unlabelled images as CombEmb.
# `sweep` runs a list of settings, skipping those it has cached, and returns a DataFrame with a row for each.

# %%
compared = named_rows(params.methods)
compared |= {} if params.baseline in compared else named_rows([params.baseline])
chosen = wanted_splits(params.split, params.all_splits, params.n_splits)
configs = study(params.config(), CONTROL_ROWS | compared, bits=params.bits, split=chosen, seed=params.seed)
runs = sweep(configs, strict=True)


def path(name):
    return params.output_dir / f"{name}_{runs['dataset'][0]}"


table(runs, columns="bits").save(path("retrieval_map"), **params.latex)

# %% [markdown]
# That mean gives every *query* one vote, so large classes decide it, and it says nothing of the seen classes. The
# *class-balanced* mAP gives every novel *class* one vote. For the *seen-class* mAP we take some images of seen classes
# out of the database and search with them.

# %%
views = table(runs, runs.columns.intersection(["map", "balanced_map", "seen_map"]), columns="bits")
save_figure(dot_plot(views.save(path("retrieval_scores"), **params.latex)), path("retrieval_scores"))

# %% [markdown]
# Compare each row across the panels. A method that is much better on seen classes has learnt them at the expense of the
# novel ones. And a mean can hide one class that is lost altogether, so here is every novel class by itself.

# %%
if "class_scores" in runs:  # multi-label data has none
    by_class = class_table(runs, params.config().load()[0].class_names)
    display(save_figure(plot_class_scores(by_class.save(path("class_map"), **params.latex)), path("class_map")))

# %% [markdown]
# ## Is a difference real?
#
# Some splits are harder than others, for every method alike. All rows met the *same* splits and seeds, so `compare`
# subtracts the baseline's score run by run, and that shared difficulty cancels. An interval needs two runs or more:
# set `n_splits = 5` before you believe a small difference.

# %%
differences = compare(runs[runs["label"] != "Chance"], params.baseline, columns="bits")
save_figure(plot_comparison(differences.save(path("differences"), **params.latex)), path("differences"))

# %% [markdown]
# ## Figures 2 and 3: where in the list are the mistakes?
#
# Cut the list after $k$ results. *Precision* is the share of those that are relevant; *recall* is the share of all
# relevant images that they include. Letting $k$ grow traces a curve whose area is close to the mAP.

# %%
drawn = named_rows(["chance", "features", "PQ, byte pieces", "cluster-id"])
save_figure(pr_curves(select(runs, drawn | compared)), path("figure2"))

# %% [markdown]
# A curve that starts high and sags has its close neighbours right, while the far side of a class is no nearer than
# other classes. A learnt code aims for a flat curve, on which the whole class comes before anything else. Someone who
# reads only the first page cares about the left edge alone, which the next picture enlarges. Every curve must fall once
# the list is longer than the class.

# %%
save_figure(precision_curves(select(runs, drawn | compared)), path("figure3"))

# %% [markdown]
# ## On the benchmarks
#
# **Measured by us**, and shipped with the kit, so nothing trains here. Each column is named for its data and, if it had
# one, its preset; "features" are a frozen DINOv2-S's. [docs/results.md](../docs/results.md) has the method and the
# commands. The paper fine-tunes a VGG on the images, so its numbers ([notebook 8](08_ablations.ipynb) shows them) are
# not comparable.
#
# **Stated:** CombEmb beats GPQ at every length, and is more precise at every recall. The supplement has no control that
# is as simple as PQ. The sentences under each table count only the differences whose interval excludes zero.

# %%
benchmarks = by_input(published_runs("retrieval", wanted_sources(params.published, params.dataset)))
for kind, real in benchmarks.items():
    display(table(real).save(params.output_dir / f"retrieval_map_published_{kind}", **params.latex))
    for rival in "GPQ", "PQ, byte pieces":
        if {"CombEmb", rival} <= set(real["label"]):
            print(*compare(select(real, ["CombEmb", rival]), rival).verdicts())

# %%
for kind, real in benchmarks.items():
    shown = select(real, [*drawn, "GPQ", "CombEmb", "CombEmbPlus"])
    display(save_figure(pr_curves(shown), params.output_dir / f"figure2_published_{kind}"))
    display(save_figure(precision_curves(shown), params.output_dir / f"figure3_published_{kind}"))

# %% [markdown]
# The cluster id's curve is flat and then falls, since a cluster is one big tie. CombEmbPlus is our own extension
# ([notebook 11](11_beyond_the_paper.ipynb)).
#
# ## Takeaways
#
# - Search needs no decoding: a stored code costs $M$ look-ups.
# - Short codes tie, so a score must say how it treats ties.
# - mAP rewards gathering a whole class; precision near the top rewards close neighbours. They can disagree.
# - Read a learnt method against the controls on the same features and splits, never alone.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** A database holds ten classes of equal size. What is the mAP of a code that is the same for every image?
#
# <details><summary>Answer</summary>
#
# ```python
# print(mean_average_precision(np.zeros((1, 1000)), [0], np.arange(1000) // 100))
# ```
#
# About 0.1: in a random order the precision hovers around the share of relevant images at every rank. It is a little
# higher, because precision is noted only at ranks that hold a relevant image.
#
# </details>
#
# **2.** A novel class gets exactly the code of one seen class of the same size, and all else is perfect. What is the AP
# of its queries?
#
# <details><summary>Answer</summary>
#
# ```python
# print(mean_average_precision([[1] * 200 + [0] * 800], [0], np.arange(1000) // 100))
# ```
#
# About 0.5. The two classes tie at the top, so every second result is wrong. One merged class out of four costs about
# 0.12 of mAP, which is why scores differ so much from split to split.
#
# </details>
#
# **3.** With 4 bits in place of 24, how many different codes can the database hold, and what does that do to ties?
#
# <details><summary>Answer</summary>
#
# ```python
# print(table(sweep(study(params.config(), ["pq"], bits=[4, 24])), ["distinct_codes", "map"], "bits", []))
# ```
#
# At most 16, so whole classes must tie. Breaking those ties by storage order would reward a database that happens to be
# sorted by class.
#
# </details>
