# %% [markdown]
# # 11. Beyond the paper
#
# **What does CombEmbPlus add, and how do I try my own idea?**
#
# Everything in this notebook is **ours, not the paper's**. We build CombEmbPlus one part at a time, remove each part to
# see what it was worth, and then try two ideas: one more loss term, and a whole new method.
#
# **Before this:** the codes and losses ([notebook 3](03_combinatorial_embedding.ipynb)) and mAP
# ([notebook 6](06_retrieval.ipynb)). **Time:** about a minute on two CPU cores in the quick profile.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import pandas as pd
import torch

from combemb_lib import CombEmb, losses
from combemb_lib.cli import Parameters
from combemb_lib.combemb import CombinatorialMethod
from combemb_lib.discovery import learn_metric, smooth
from combemb_lib.experiments import choose_settings, compare, grid, run, sweep, table
from combemb_lib.lessons import Workbench, plot_class_blocks, plot_searches
from combemb_lib.plots import dot_plot, save_figure
from combemb_lib.plus import cluster_several_ways, learn_codebooks, quantise
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.studies import absent_table, published_runs

params = Parameters(globals())

# %% [markdown]
# ## The problem: a batch is a poor judge of pairs
#
# CombEmb decides which images belong together from one batch, with the very codes that it is still learning. An early
# mistake then confirms itself. CombEmbPlus decides once, beforehand, from all the data. That decision is its *teacher*.
#
# The teacher works on fixed features: a frozen DINOv2's, or the pixels of tiny images. To watch it work, we
# score the unlabelled novel images as queries among the unlabelled images. The true labels serve only for that score
# and for sorting the pictures.

# %%
bench = Workbench(params.config())
features = torch.cat([bench.labelled, bench.unlabelled]).numpy()
labels = np.r_[bench.y, np.full(len(bench.unlabelled), -1)]
pool = np.flatnonzero(labels < 0)


def judge(similarity):
    """Print the novel images' mAP under a similarity among the pool, and return it for the picture."""
    is_novel = np.isin(bench.truth, bench.split.novel)
    print(f"mAP {mean_average_precision(similarity[is_novel], bench.truth[is_novel], bench.truth):.3f}")
    return similarity


unit = features[pool] / np.linalg.norm(features[pool], axis=1, keepdims=True)
stages = {"Features": judge(unit @ unit.T)}

# %% [markdown]
# ## 1. Learn which differences do not matter
#
# Two images of one class differ in pose, light or background, and so do two images of a *novel* class. Let $N$ be the
# covariance of such differences, taken within labelled classes and between nearest neighbours. We whiten it, and then
# weigh each principal direction $v$, of variance $r$, by how much of it is more than noise:
#
# $$e = \Big(\tfrac{r}{r + 1}\; v^\top (N + \epsilon I)^{-1/2} (x - \bar x)\Big)_{v}$$
#
# No seen class's *mean* appears. That is how labels can shape the metric without pulling novel classes into seen ones.

# %%
rows = learn_metric(features, labels, seed=params.seed).narrowed(128)(features)
stages["Metric"] = judge(rows[pool] @ rows[pool].T)

# %% [markdown]
# ## 2. Ask the neighbours
#
# An odd image of a class still has ordinary ones among its neighbours. With $A$ the graph of seven nearest neighbours
# and $\mathrm{n}$ scaling rows to unit length, each image moves halfway to its neighbours' neighbours:
#
# $$\tilde e = \mathrm{n}\big(e + \mathrm{n}(A\; \mathrm{n}((A + A^\top)\, e))\big)$$

# %%
smoothed = smooth(rows, labels, k=7, seed=params.seed)
stages["Neighbours"] = judge(smoothed[pool] @ smoothed[pool].T)

# %% [markdown]
# ## 3. Cluster several times
#
# We group the smoothed rows as `discover` does, which also counts the classes. Any one clustering is wrong about a
# class or two, so k-means adds three more, from one cluster fewer to 30% more. Two images are alike in as many
# clusterings as put them together.

# %%
clusters = cluster_several_ways(rows, labels, seed=params.seed)  # (4, N)
print(f"{clusters.max(1) + 1} clusters")
stages["Clusterings"] = judge((clusters[:, pool, None] == clusters[:, None, pool]).mean(0))

save_figure(plot_class_blocks(stages, bench.truth, bench), params.output_dir / "plus_teacher")

# %% [markdown]
# Each panel compares the same unlabelled images, sorted by class, with the novel classes after the rule. A perfect
# teacher would show bright blocks on the diagonal and nothing else. Look for the haze between classes to fade, and
# for look-alikes that stay joined: the teacher cannot part what the features mix.
#
# A small network then learns all four clusterings from noisy copies of the rows. It gives any later image a soft *class
# vector* $p$, such that $\langle p_i, p_j \rangle$ is about the chance that two images share a class.
#
# ## 4. Store the look beside the class
#
# A code that held only $p$ could not order a class's members, nor tell apart two classes that arrive after training. So
# it holds the *look* $e$ of step 1 too. Both are stored as one sum of $M$ codewords, $(\hat e, \hat p) = \sum_m c_m$.
# The first codebook is k-means, and each later one is k-means on what is left over. Here it is for the look alone:

# %%
codebooks = learn_codebooks(rows, n_codebooks=6, size=16, rng=np.random.default_rng(params.seed))
codes = quantise(rows[pool], codebooks, n_compared=rows.shape[1])
codewords = codebooks[np.arange(6), codes]  # (N, M, d)

print("error after each codeword:", np.square(rows[pool, None] - codewords.cumsum(1)).sum(2).mean(0).round(2))

# %% [markdown]
# A query's score is nearness in look, plus the chance of sharing a class:
#
# $$s = \langle e, \hat e \rangle - \tfrac{1}{2} \lVert \hat e \rVert^2 + w\, f\, \langle p, \hat p \rangle$$
#
# Here $w$ is `class_weight`, and $f$ the chance that the query is of a class that training met. A stranger has
# $f \approx 0$, and searches by look alone. To search fast, $s$ must be a sum over the $M$ codewords. Only
# $\lVert \hat e \rVert^2$ is not, as it has products between them, so `quantise` picks codewords whose products cancel.

# %%
tables = np.einsum("nd,mkd->nmk", rows[pool], codebooks) - np.square(codebooks).sum(2) / 2
additive = sum(tables[:, m, codes[:, m]] for m in range(6))
exact = rows[pool] @ codewords.sum(1).T - np.square(codewords.sum(1)).sum(1) / 2

print(f"The tables are off by {np.abs(additive - exact).mean():.3f}, where scores spread by {exact.std():.3f}.")

# %% [markdown]
# `CombEmbPlus.fit` takes all four steps. The queries below are images that it never saw.

# %%
result = run(params.config(method="combemb+"))
data, parts = result.data, result.split
_, ids = result.model.build_index(data.inputs[parts.unlabelled]).search(data.inputs[parts.query], k=10)

print(f"mAP of the novel queries at {params.bits} bits: {result.scores['map']:.3f}")
plot_searches(data, parts.query, parts.unlabelled[ids])

# %% [markdown]
# So far the features were fixed. On tiny images, such as the digits, CombEmbPlus trains a small network instead, and
# builds a new teacher from that network's features four times. Better features then make a better teacher.
#
# ## Classes that training never met
#
# In these published runs a quarter of the classes are *absent*: they first arrive in the index. Each cell has the mAP
# of novel classes, that of absent ones, and how often the very nearest image is in the top 10. Compare the last two
# rows to see what `class_weight` trades.

# %%
absent_table()

# %% [markdown]
# ## What is each part worth?
#
# These runs ship with the kit: 24 bits, with the mean and deviation over the three reported splits. Each "No ..." row
# removes one part of CombEmbPlus.

# %%
measured = published_runs("plus").query("bits == 24")
controls = published_runs("retrieval").query("label in ['Uncompressed', 'PQ, byte pieces', 'CombEmb']")
controls = controls[controls["dataset"].isin(measured["dataset"]) & (controls["bits"].fillna(24) == 24)]
ablation = table(pd.concat([controls, measured]), columns="dataset").save(params.output_dir / "plus_ablation")
save_figure(dot_plot(ablation), params.output_dir / "plus_ablation")

# %% [markdown]
# The bars are wide because some splits are harder than others, for every row alike. Subtracting CombEmbPlus's score
# split by split cancels that. Where an interval spans zero, three splits cannot show that the part matters.

# %%
compare(measured, baseline="combemb+", columns="dataset")

# %% [markdown]
# ## Where data are scarce or lopsided
#
# Real collections are small, thinly labelled and uneven. These runs start from at most 100 training images a
# class and change them in one way each, at 24 bits. The queries stay the same. Product quantisation (PQ), which uses
# no labels, is the control.

# %%
table(published_runs("stress"), rows="dataset", columns="label").save(params.output_dir / "plus_stress")

# %% [markdown]
# ## Your own idea: one more term
#
# CombEmb's `_terms` gets a batch, and what the head made of its two views: `subvectors`, `scores` and `embedding`. To
# add a term, extend it. This one asks every set to use its $K$ meta-classes about equally often, by raising the entropy
# of the batch's mean answer. An annotated attribute becomes a setting.


# %%
class Balanced(CombEmb):
    balance_weight: float = 1.0

    def _terms(self, batch, first, second):
        usage = (first.scores / self.temperature).softmax(dim=2).mean(dim=0)  # (M, K)
        entropy = -(usage * usage.log()).sum(dim=1).mean()
        return super()._terms(batch, first, second) | {"balance": -self.balance_weight * entropy}


# %% [markdown]
# ## Your own idea: a whole method
#
# A method is a class. Its settings are annotated attributes, and `_losses` returns named terms for a batch whose
# labelled rows come first. Here is an idea that needs no meta-classes: pull together the codes of an image's two views,
# and those of images that share a label.


# %%
class TwoViews(CombinatorialMethod, name="two-views"):
    """Each image must find its own second view, and labelled images their classmates too."""

    scale: float = 6.0
    steps: int = 300
    batch_size: int = 128

    def _losses(self, batch):
        subvectors, scores, _ = self._forward(batch.views[0])
        _, _, other_view = self._forward(batch.views[1])
        n = batch.n_labelled
        together = torch.eye(len(subvectors), device=subvectors.device)
        together[:n, :n] = batch.labels[:, None] == batch.labels
        logits = self.scale / self.n_sets_ * subvectors @ other_view.T
        return {
            "views": losses.soft_cross_entropy(logits, together),
            "watch_distinct_codes": losses.distinct_codes(scores),  # logged, but not part of the loss
        }


# %%
methods = ["features", "pq", "combemb", Balanced, "combemb+", TwoViews]
runs = sweep(grid(params.config(), method=methods), strict=True)
table(runs, ["map", "seen_map"], columns="dataset")

# %% [markdown]
# Both were trained, cached and tabled like the others. Run the last cell again and it only loads. Edit a class, or a
# function that it calls, and it trains afresh: the cache knows a method by its code. These are single runs; to see
# whether a gap is real, add `split=[0, 1, 2]` to the grid, and pass the runs to `compare`.
#
# Do not tune on that table, since its scores use the labels of novel classes. `choose_settings` hides some *seen*
# classes instead, which you can also do on data with no ground truth.

# %%
data, parts = params.config().load()
X, y = data.inputs[parts.train], parts.training_labels(data.labels)
candidate = params.config(method=TwoViews).build(data)
best, tried = choose_settings(candidate, X, y, {"scale": [2.0, 6.0]}, repeats=1)
tried.filter(["settings", "map", "seen_map"]).round(3)

# %% [markdown]
# ## Takeaways
#
# - CombEmbPlus keeps CombEmb's search. It changes who decides that two images belong together, and stores their look.
# - Labels help novel classes by showing which differences do not matter.
# - A new term or method is one small class. Compare it with the controls, and tune it on hidden seen classes.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Train CombEmbPlus with no labels at all. The novel classes never had any. Must their score stay as it is?
#
# <details><summary>Answer</summary>
#
# No. Labels of seen classes shape the metric for all classes, help to count them, and keep seen images out of a novel
# query's results. How much that is worth depends on the data: see the row "No labels" above.
#
# ```python
# both = [params.config(method="combemb+"), params.config(method="No labels")]
# table(sweep(both, strict=True), ["map", "seen_map"], columns="dataset")
# ```
#
# </details>
#
# **2.** Raise `class_weight` to 4 at 48 bits. Which of the three scores of the absent-class table will fall?
#
# <details><summary>Answer</summary>
#
# Those that need the look: absent classes, and the nearest image. The class takes more of the bits and of the score.
#
# ```python
# from combemb_lib.studies import absent_scores, absent_split
#
# for weight in None, 4:
#     model = params.config(method="combemb+", bits=48, settings={"class_weight": weight}).build(data)
#     print(weight, absent_scores(model, features[pool], bench.truth, absent_split(bench.truth)))
# ```
#
# </details>
#
# **3.** Could the codes ever score higher than their teacher?
#
# <details><summary>Answer</summary>
#
# Yes. A small network cannot copy every quirk of its teacher, and what it drops is often a mistake. With many classes
# and few bits the opposite wins, and the codes fall short.
#
# </details>
