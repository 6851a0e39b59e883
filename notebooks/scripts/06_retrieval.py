# %% [markdown]
# # 6. How good is the search?
#
# Every query here comes from a class that had no labels in training. Does a code of three bytes still find its
# relatives, and does it beat something far simpler? This lesson builds the score, mean average precision (mAP), and
# ends with the supplement's Figures 2 and 3.
#
# **Before this:** the split ([notebook 1](01_open_set_problem.ipynb)) and the codes
# ([notebook 3](03_combinatorial_embedding.ipynb)). **Time:** about a minute on two CPU cores in the quick profile,
# which made the outputs below; seconds once the runs are cached.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = [24]  # one code length, or several such as [12, 24, 48]
methods = ["gpq", "combemb"]  # also kmeans-labels and combemb+; the controls always run
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
all_splits = False  # average over the three reported splits instead
seed = [0]  # one seed or several
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, such as {"learning_rate": 2e-4}; other methods take those that they share
published = ["cifar10-features", "cifar100-features", "cub100-features"]  # the data sets of the last section
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
from itertools import permutations

import numpy as np

from combemb_lib.cli import Parameters
from combemb_lib.experiments import load_results, run, sweep, table
from combemb_lib.plots import dot_plot, method_label, plot_retrieval, pr_curves, precision_curves, save_figure
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.studies import CONTROL_ROWS, METHOD_ROWS, select, study

params = Parameters(globals(), bits=list[int], methods=list, all_splits=bool, seed=list[int], published=list[str])

# %% [markdown]
# ## One search
#
# The database is the unlabelled images, of seen and novel classes alike. Each is stored as $M$ digits
# $c_1, \dots, c_M$ and nothing else. The query is *not* rounded to digits: it keeps its similarity $s_{m,k}$ to every
# prototype, and scores a stored code by looking up one number per digit,
#
# $$\text{score}(c) = \sum_{m=1}^{M} s_{m,\,c_m}.$$
#
# This is called asymmetric search. Only one side has to be small, so only one side pays for rounding.

# %%
result = run(params.config())
data, model = result.data, result.model
queries = np.random.default_rng(result.config.seed).permutation(result.split.query)[:200]
database = result.split.unlabelled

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

_, found = index.search(data.inputs[queries[:5]], k=12)
plot_retrieval(data.inputs[queries[:5]], data.inputs[database], found, np.take_along_axis(relevant[:5], found, 1))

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
# | PQ, OPQ, ITQ | that vector, in the same bits, by classic quantisers; PQ's pieces take 4 bits, or a byte | none |
# | Cluster id | the image's cluster under semi-supervised k-means | seen ones, and the true number of classes |
#
# GPQ, the paper's rival, learns product-quantisation codes from the same labelled and unlabelled images as CombEmb.
# `sweep` runs a list of settings, skipping those it has cached, and returns a DataFrame with a row for each.

# %%
rows = CONTROL_ROWS | {method_label(name): {"method": name} for name in params.methods}
splits = [0, 1, 2] if params.all_splits else [params.split]
runs = sweep(study(params.config(), rows, bits=params.bits, split=splits, seed=params.seed), strict=True)
name = runs["dataset"][0]
table(runs, columns="bits").save(params.output_dir / f"retrieval_map_{name}")

# %% [markdown]
# Those are novel queries only. A method could do well on them by wasting the labels, or badly by caring for nothing
# else, so we also take some images of *seen* classes out of the database and search with them.

# %%
dot_plot(table(runs, ["map", "seen_map"], columns="bits"))

# %% [markdown]
# Compare each row across the two panels. A method that is much better on the right has learnt the seen classes at the
# expense of the novel ones.
#
# ## Where in the list are the mistakes?
#
# Cut the list after $k$ results. *Precision* is the share of those that are relevant; *recall* is the share of all
# relevant images that they include. Letting $k$ grow traces a curve whose area is close to the mAP.

# %%
drawn = ["chance", "features", "pq", "cluster-id", *params.methods]
save_figure(pr_curves(runs[runs["method"].isin(drawn)]), params.output_dir / f"retrieval_recall_{name}")

# %% [markdown]
# Uncompressed features start high and sag: close neighbours are right, but the far side of a class is no nearer than
# other classes. A learnt code aims for a flat curve, on which the whole class comes before anything else. Someone who
# reads only the first page cares about the left edge alone, which the next picture enlarges.

# %%
save_figure(precision_curves(runs[runs["method"].isin(drawn)]), params.output_dir / f"retrieval_top100_{name}")

# %% [markdown]
# ## The real benchmarks: Figures 2 and 3
#
# **Measured by us**, and shipped with the kit, so nothing trains here. The inputs are frozen DINOv2-S features of
# CIFAR-10, CIFAR-100 and 100 species of CUB, and each cell covers the three reported splits. The paper instead
# fine-tunes a VGG on the images, so its numbers ([notebook 8](08_ablations.ipynb) shows them) are not comparable.
# [docs/results.md](../docs/results.md) has the method and the commands.

# %%
real = select(load_results("retrieval", datasets=params.published), CONTROL_ROWS | METHOD_ROWS)
table(real).save(params.output_dir / "retrieval_map")

# %%
save_figure(dot_plot(table(real)), params.output_dir / "retrieval_map")

# %% [markdown]
# CombEmb beats GPQ at every length, as the paper claims. It does not beat the controls: with 100 classes, PQ with byte
# pieces, which uses no labels at all, is far ahead of it. On CIFAR-10 it passes them at 24 bits only, and scores *less*
# with 48. CombEmbPlus, our own extension ([notebook 11](11_beyond_the_paper.ipynb)), leads every control, though on
# CUB only narrowly.

# %%
real = real[real["method"].isin(["chance", "features", "pq", "cluster-id", "gpq", "combemb", "combemb+"])]
save_figure(pr_curves(real), params.output_dir / "figure2_precision_recall")

# %% [markdown]
# **The paper states** that CombEmb is more precise than GPQ at every recall. Here that holds over most of each curve,
# but not at the left edge on CUB. The cluster id's curve is flat and then falls, since a cluster is one big tie.

# %%
save_figure(precision_curves(real), params.output_dir / "figure3_precision_at_100")

# %% [markdown]
# For the very first result, no code beats the uncompressed features: a few bytes cannot say which image is *closest*.
# The CUB curves plunge because a species has only about 30 images in the database.
#
# ## Takeaways
#
# - Search needs no decoding: a stored code costs $M$ look-ups.
# - Short codes tie, so a score must say how it treats ties.
# - mAP rewards gathering a whole class; precision near the top rewards close neighbours. They can disagree.
# - Read a learnt method against the controls on the same features, never alone.
#
# ## Exercises
#
# 1. A database holds ten classes of equal size. Predict the mAP of a code that gives every image the same digits,
#    then check the Chance row.
#
#    <details><summary>Answer</summary>
#
#    About 0.1: in a random order the precision hovers around the share of relevant images at every rank. It is a little
#    higher in a small database, because precision is noted only at ranks that hold a relevant image.
#    </details>
#
# 2. A novel class gets exactly the code of one seen class of the same size, and all else is perfect. What is the AP of
#    its queries? Try `mean_average_precision([[1] * 200 + [0] * 800], [0], np.arange(1000) // 100)`.
#
#    <details><summary>Answer</summary>
#
#    About 0.5. The two classes tie at the top, so every second result is wrong. One merged class out of three costs
#    about 0.17 of mAP, which is why scores differ so much from split to split.
#    </details>
#
# 3. Set `bits = [4, 24]`. Will the gap between "relevant last" and "relevant first" grow or shrink?
#
#    <details><summary>Answer</summary>
#
#    It grows. The first sections use the first length, and four bits allow only 16 codes, so images of different
#    classes must tie. Breaking those ties by storage order would reward a database that is sorted by class.
#    </details>
