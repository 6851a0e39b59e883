# %% [markdown]
# # 11. Beyond the paper
#
# **What does CombEmbPlus add, and how do I try my own idea?**
#
# Everything in this notebook is **ours, not the paper's**. We build CombEmbPlus one part at a time, remove each part to
# see what it was worth, and then write a new method in one cell.
#
# **Before this:** the codes and losses ([notebook 3](03_combinatorial_embedding.ipynb)) and mAP
# ([notebook 6](06_retrieval.ipynb)). **Time:** about two minutes on two CPU cores in the quick profile.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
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

from combemb_lib import losses
from combemb_lib.backbones import DINOV2, SMALL_IMAGE_SIDE
from combemb_lib.cli import Parameters
from combemb_lib.datasets import encode_labels, frozen_features
from combemb_lib.discovery import learn_metric, smooth
from combemb_lib.experiments import choose_settings, grid, load_results, run, sweep, table
from combemb_lib.lessons import examples, load_single_label, plot_affinities
from combemb_lib.methods import CombinatorialMethod
from combemb_lib.plots import dot_plot, save_figure
from combemb_lib.plus import Teacher
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.studies import PLUS_ROWS, select

params = Parameters(globals())  # params.bits is `bits` as it is now, checked

# %% [markdown]
# ## The problem: a batch is a poor judge of pairs
#
# CombEmb decides which images belong together from one batch, with the very codes that it is still learning. An early
# mistake then confirms itself. CombEmbPlus decides once, beforehand, from all the data. That decision is its *teacher*.
#
# The teacher works on fixed features: here the pixels, and for photographs a frozen DINOv2. To watch it improve, we
# score the unlabelled novel images as queries among the unlabelled images. The true labels serve only for that score
# and for sorting the pictures.

# %%
data, parts = load_single_label(params.config())
X, y, truth = data.inputs[parts.train], parts.training_labels(data.labels), data.labels[parts.train]
photographs = X.ndim == 4 and max(X.shape[1:3]) > SMALL_IMAGE_SIDE
features = frozen_features(X, DINOV2, params.device) if photographs else np.asarray(X, np.float32).reshape(len(X), -1)
labels = encode_labels(y, len(y))[1]  # the seen classes, numbered from 0

pool = np.random.default_rng(params.seed).permutation(np.flatnonzero((y < 0) & (truth >= 0)))[:3000]
is_novel = np.isin(truth[pool], parts.novel)
classes = [*parts.seen[:7], *parts.novel[:3]]
shown = examples(truth[pool], np.arange(len(pool)), classes, count=20)


def judge(similarity):
    """Print the novel images' mAP under a similarity among the pool, and return it for the picture."""
    print(f"mAP {mean_average_precision(similarity[is_novel], truth[pool][is_novel], truth[pool]):.3f}")
    return similarity


unit = features[pool] / np.linalg.norm(features[pool], axis=1, keepdims=True)
stages = {"Features": judge(unit @ unit.T)}

# %% [markdown]
# ## 1. Learn which differences do not matter
#
# Two images of one class differ in slant, pose or background, and so do two images of a *novel* class. Let $N$ be the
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
# We estimate the number of classes and cluster four times, with up to 30% more clusters, since any one
# clustering is wrong about a class or two. k-means puts each border halfway between two centres, which is rarely the
# best place. So a logistic regression, fitted to the labels and the new clusters, redraws them. With $p_i$ its softmax
# for image $i$, the teacher's belief that two images share a class is
#
# $$a_{ij} = \operatorname{mean}_\text{clusterings} \langle p_i, p_j \rangle
# + 0.1\, e^{8 (\langle \tilde e_i, \tilde e_j \rangle - 1)}$$

# %%
teacher = Teacher(rows, labels, n_neighbours=7, n_clusterings=4, seed=params.seed, device=torch.device("cpu"))
print(f"{teacher.n_classes} classes estimated")
stages["Clusterings"] = judge(teacher.affinity(torch.from_numpy(pool)).numpy())

names = [data.class_names[each] for each in classes]
figure = plot_affinities(stages, shown, names, n_seen=len(parts.seen[:7]))
save_figure(figure, params.output_dir / "plus_teacher")

# %% [markdown]
# Each panel compares the same unlabelled images, sorted by class, with the novel classes after the rule. A perfect
# teacher would show bright blocks on the diagonal and nothing else. Notice the haze between classes fade from left to
# right, and that the numeral 1 stays chequered: it is written in two styles, and nothing in the pixels says that they
# are one.
#
# ## 4. Teach the search itself
#
# A query $i$ gives a stored code $j$ the score $\langle z_i, \pi_j \rangle$, once $\pi_j$ is rounded to its prototypes.
# So we train that very score to rank each batch as the teacher does. This is the only loss:
#
# $$\mathcal{L} = -\operatorname{mean}_i \sum_j \frac{a_{ij}}{\sum_l a_{il}}\,
# \log \operatorname{softmax}_j \Big(\frac{\kappa}{M} \langle z_i, \pi_j \rangle\Big)$$

# %%
result = run(
    params.config(method="combemb+", settings={"backbone": "pixels"} if X.ndim == 4 and not photographs else {})
)
model, batch = result.model, pool[:256]
z = torch.from_numpy(model.pieces(X[batch]))
prototypes = torch.from_numpy(model.prototypes_)
pi = losses.combinatorial_embedding(losses.prototype_scores(z, prototypes), prototypes, model.sharpness)
a = teacher.affinity(torch.from_numpy(batch))

logits = model.similarity_scale / model.n_sets_ * z.flatten(1) @ pi.T
loss = -(a / a.sum(1, keepdim=True) * logits.log_softmax(1)).sum(1).mean()
assert torch.isclose(loss, losses.soft_cross_entropy(logits, a))
print(f"mAP of the held-out novel queries at {params.bits} bits: {result.scores['map']:.3f}")
plot_affinities(
    {"Teacher": a.numpy(), "Codes": logits.softmax(1).numpy()},
    examples(truth[batch], np.arange(len(batch)), classes, count=20),
    names,
    n_seen=len(parts.seen[:7]),
)

# %% [markdown]
# The codes copy the teacher's blocks, and they also work for images that the teacher never saw.
#
# So far the features were fixed. On small images CombEmbPlus by default trains a small network instead, on augmented
# views, and builds a new teacher from that network's features four times. Better features then make a better teacher.

# %%
print(f"mAP with the default backbone: {run(params.config(method='combemb+')).scores['map']:.3f}")

# %% [markdown]
# ## What is each part worth?
#
# These runs ship with the kit: frozen DINOv2-S features and the digits, 24 bits, mean and deviation over the three
# reported splits. Each "No ..." row removes one part. *Uncompressed* is what the backbone gives by itself, and *No
# labels* is what the neighbours and clusterings add to it.

# %%
measured = pd.concat([load_results("plus"), load_results("retrieval")])
measured = measured[(measured["bits"].fillna(24) == 24) & measured["dataset"].isin(load_results("plus")["dataset"])]
measured = measured.drop_duplicates(["dataset", "label", "split", "seed"])
ablation = table(select(measured, ["Uncompressed", "PQ, byte pieces", "CombEmb", *PLUS_ROWS]), columns="dataset")
save_figure(dot_plot(ablation.save(params.output_dir / "plus_ablation")), params.output_dir / "plus_ablation")

# %% [markdown]
# The clusterings and the metric earn most on CIFAR-100 and the digits, whose classes overlap. The neighbours, which
# helped above, add almost nothing once the other parts are there. On the birds the features are so good that PQ with
# byte-sized pieces is nearly as strong as all of this. Without labels, the codes do no better than the uncompressed
# features on the two sets with a hundred classes: the estimate of the class count then mostly falls well short, and
# classes merge.
#
# ## Where data are scarce or lopsided
#
# Real collections are small, thinly labelled and uneven. These runs start from at most 100 training images a
# class and change them in one way each, at 24 bits. The queries stay the same.

# %%
table(load_results("stress"), rows="dataset", columns="label").save(params.output_dir / "plus_stress")

# %% [markdown]
# CombEmbPlus stays far above PQ with 4-bit pieces throughout. Byte-sized pieces are the harder rival, and on the birds
# they are level in three of the five conditions.
#
# ## Try your own idea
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
        pieces, scores, _ = self._forward(batch.views[0])
        _, _, other_view = self._forward(batch.views[1])
        n = batch.n_labelled
        together = torch.eye(len(pieces), device=pieces.device)
        together[:n, :n] = batch.labels[:, None] == batch.labels
        logits = self.scale / self.n_sets_ * pieces @ other_view.T
        return {
            "views": losses.soft_cross_entropy(logits, together),
            "watch_distinct_codes": losses.distinct_codes(scores),  # logged, but not part of the loss
        }


# %%
runs = sweep(
    grid(params.config(method="combemb+"), method=["features", "pq", "combemb", "combemb+", TwoViews]), strict=True
)
table(runs, ["map", "seen_map"], columns="dataset")

# %% [markdown]
# It was trained, cached and tabled like the others. Run the last cell again and it only loads. Edit the class, or a
# function that it calls, and it trains afresh: the cache knows a method by its code.
#
# Do not tune on that table, since its scores use the labels of novel classes. `choose_settings` hides some *seen*
# classes instead, which you can also do on data with no ground truth.

# %%
data, parts = load_single_label(params.config())
X, y = data.inputs[parts.train], parts.training_labels(data.labels)
candidate = params.config(method=TwoViews).build(data)
best, tried = choose_settings(candidate, X, y, {"scale": [2.0, 6.0]}, repeats=1)
tried[["settings", "map", "seen_map"]].round(3)

# %% [markdown]
# ## Takeaways
#
# - CombEmbPlus keeps CombEmb's codes and search. It changes who decides that two images belong together.
# - Labels help novel classes by showing which differences do not matter.
# - A new method is one class with one loss. Compare it with the controls, and tune it on hidden seen classes.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Run `run(params.config(method="combemb+", settings={"use_labels": False}))`.
# The novel classes never had labels. Will their `map` stay as it is while `seen_map` falls?
#
# <details><summary>Answer</summary>
#
# No, both fall, on the digits by a similar amount. Labels of seen classes shape the metric for all classes, and the
# borders that they draw keep seen images out of the results of a novel query.
#
# </details>
#
# **2.** In `TwoViews`, raise `scale` to 50. What happens to `distinct_codes`, in
# `run(params.config(method=TwoViews)).scores`?
#
# <details><summary>Answer</summary>
#
# It stays high, for an unlabelled image's only positive is itself, so its classmates are pushed away. A large scale
# punishes the nearest of them most, and mAP falls. The teacher exists to tell classmates from strangers.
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
