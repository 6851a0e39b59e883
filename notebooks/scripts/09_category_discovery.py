# %% [markdown]
# # 9. Can the novel classes be clustered?
#
# Search needs a query. Here there is none: we want every unlabelled image put in a group, either a seen class or a new
# one that nobody has named. This is the paper's second task. We start from k-means, give it the labels in two ways,
# let it count the classes, and then compare the methods that the paper compares.
#
# **Before this:** the split ([notebook 1](01_open_set_problem.ipynb)) and the embedding
# ([notebook 3](03_combinatorial_embedding.ipynb)). **Time:** about two minutes on two CPU cores in the quick profile,
# which made the outputs below; seconds once the runs are cached.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # the code length of CombEmb and CombEmbPlus
methods = ["dtc", "rankstats", "ncl", "dualrank", "orca", "gcd", "simgcd", "combemb", "combemb+"]  # and the controls
baseline_steps = 300  # the baselines' main stage in the quick profile with no preset; 0 keeps their default
protocol = "paper"  # the paper's 75/25 split, or that of gcd or orca
split = 0  # for the paper's protocol: a reported split (0, 1 or 2), or a list of novel classes
all_splits = False  # average over the three reported splits instead
count_given = True  # tell the compared methods the true number of classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, such as {"learning_rate": 2e-4}; other methods take those that they share
published = ["cifar10-features", "cifar100-features", "cub100-features"]  # the data sets of the last section
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import pandas as pd
from IPython.display import display
from scipy.optimize import linear_sum_assignment

from combemb_lib.cli import Parameters
from combemb_lib.discovery import (
    cluster_accuracy,
    discover,
    estimate_class_count,
    match_clusters,
    orca_accuracy,
    semi_supervised_kmeans,
    separately_matched_accuracy,
    squared_distances,
)
from combemb_lib.experiments import load_results, run, sweep, table
from combemb_lib.plots import dot_plot, plot_confidence, plot_confusions, plot_new_clusters, save_figure
from combemb_lib.studies import DISCOVERY_ROWS, comparison, select

params = Parameters(
    globals(), methods=list, baseline_steps=int, protocol=str, all_splits=bool, count_given=bool, published=list[str]
)

# %% [markdown]
# ## Scoring groups that have no names
#
# Take the rows as they are, pixels or frozen features scaled to unit length, and run k-means with the true number of
# classes. It numbers its clusters arbitrarily, so accuracy needs a *matching*. Let $W_{ca}$ count the unlabelled images
# of class $c$ in cluster $a$. Among the one-to-one maps $\sigma$ from classes to clusters, we take the kindest:
#
# $$\text{accuracy} = \max_\sigma \frac{1}{N} \sum_c W_{c,\,\sigma(c)}.$$

# %%
control = run(params.config(task="discovery").replace(method="kmeans", count_given=True))
data, rows, seen = control.data, control.split.train, control.split.seen
X, truth = data.inputs[rows], data.labels[rows]
labelled = np.arange(len(rows)) < len(control.split.labelled)
y = np.where(labelled, np.searchsorted(np.sort(seen), truth), -1)  # seen classes as 0..S-1, and -1 for no label
scored = ~labelled & (truth >= 0)
features, n_classes = control.model.transform(X), len(seen) + len(control.split.novel)


def counts(groups):  # W: (classes, clusters)
    W = np.zeros((len(data.class_names), groups.max() + 1), int)
    np.add.at(W, (truth[scored], groups[scored]), 1)
    return W


plain = control.model.discover(X, y)
W = counts(plain)
accuracy = W[linear_sum_assignment(W, maximize=True)].sum() / W.sum()
assert np.isclose(accuracy, cluster_accuracy(truth[scored], plain[scored], seen).all)
print(f"{n_classes} classes, {len(seen)} of them seen. k-means gets {accuracy:.3f} of {scored.sum():,} images right.")

# %% [markdown]
# The same matching also gives the accuracy on seen and on novel classes. Papers differ here, so beware. Below, a
# "method" puts three images of a seen class and two of a novel one all in one cluster. It has discovered nothing.

# %%
protocols = {
    "one joint matching (our default)": cluster_accuracy,
    "separate matchings": separately_matched_accuracy,
    "ORCA's protocol": orca_accuracy,
}
pd.DataFrame([score([0, 0, 0, 1, 1], [0, 0, 0, 0, 0], [0]) for score in protocols.values()], list(protocols))

# %% [markdown]
# Two of the protocols give it full marks on the novel class, because they let one cluster count twice. Every number
# from here on uses the joint matching.
#
# ## Two uses for the labels
#
# **First, pin them.** In *semi-supervised* k-means a labelled row never leaves its class's cluster. Unlabelled rows
# join the nearest centre, and each centre moves to the mean of its members:
#
# $$a_i = \begin{cases} y_i & \text{if labelled,} \\ \arg\min_k \lVert x_i - \mu_k \rVert^2 & \text{if not,} \end{cases}
# \qquad \mu_k = \operatorname{mean}\{x_i : a_i = k\}.$$
#
# The hard part is the start, since a novel class that gets no centre is lost. The library starts with too many and
# prunes them. Its answer should be one that the two equations leave alone:

# %%
pinned, centres = semi_supervised_kmeans(features, y, n_classes, params.seed)

again = np.where(labelled, y, squared_distances(features, centres).argmin(axis=1))
means = np.stack([features[again == cluster].mean(axis=0) for cluster in np.unique(again)])
assert (again == pinned).mean() > 0.999 and np.allclose(means, centres[np.unique(again)], atol=0.02)

# %% [markdown]
# **Second, let them say what does not matter** (our addition). Images of one seen class still differ: in slant, say, or
# in background. Let $\Sigma$ be the covariance of labelled rows around their class means. The map
# $x \mapsto (\Sigma + \epsilon I)^{-1/2}\,x$ shrinks those directions, and novel classes tend to vary in the same
# ways. `discover` whitens like this, keeps the widest axes, and runs semi-supervised k-means there. Last, a linear
# classifier, fitted to the labels and the new clusters, redraws the borders. We call the whole *refined* k-means.

# %%
refined = discover(features, y, n_classes, params.seed).groups
steps = {"k-means": counts(plain), "Labels pinned": counts(pinned), "Refined": counts(refined)}
plot_confusions(steps, data.class_names, seen)

# %% [markdown]
# Each row is a true class, and each title gives the accuracy. A perfect clustering is a bright diagonal. Two bright
# cells in one *column* are classes that merged; two in one *row* are a class that split. Look at the lower left block,
# where novel images land in seen classes, and at the upper right, where the opposite happens.
#
# ## How many classes?
#
# So far we gave away the count, which no real collection does. `estimate_class_count` prunes from many centres down to
# the seen classes alone. The labelled rows are a sample of the seen classes, so a free centre that attracts its fair
# share of them is only a piece of a seen class. Among the stages with no such centres, it takes the best *silhouette*,
#
# $$\frac{1}{N} \sum_i \left(1 - \frac{\text{distance from } x_i \text{ to its nearest centre}}
# {\text{distance to its second nearest}}\right).$$
#
# A good test is to remove the novel classes one by one and see whether the estimate follows.

# %%
novel = control.split.novel
for n_novel in np.unique(np.linspace(0, len(novel), 4).round().astype(int)):
    kept = ~np.isin(truth, novel[n_novel:])
    estimate = estimate_class_count(features[kept], y[kept], params.seed)
    print(f"{n_novel} novel classes present, {estimate - len(seen)} found")

# %% [markdown]
# Expect it to miss by one now and then. A class written in two styles looks like two classes, and nothing in
# unlabelled data says otherwise. That is why [notebook 10](10_your_own_images.ipynb) lets a person review the groups.
#
# ## Discovery from a fitted model
#
# Every method has a `discover`. CombEmb's does all of the above on its learnt embedding. CombEmbPlus's does it on its
# backbone's features, so with a frozen backbone it *is* refined k-means, and owes nothing to its codes.
# Here it is not told the count. Each row of the sheet is a cluster that it calls new, from sure to unsure.

# %%
result = run(params.config(task="discovery").replace(method="combemb+", count_given=False))
model, data, parts = result.model, result.data, result.split
X, y, truth = data.inputs[parts.train], parts.training_labels(data.labels), data.labels[parts.train]
labelled, seen = y >= 0, parts.seen
scored = ~labelled & (truth >= 0)

groups = model.discover(X, y)
found = model.discovery_
print(f"{found.n_classes} classes found; {found.is_novel[~labelled].mean():.0%} of the unlabelled images are new.")
save_figure(plot_new_clusters(X, found.clusters), params.output_dir / f"discovery_clusters_{data.name}")

# %% [markdown]
# Intruders, if any, gather on the right. The confidence under each image is its share of a softmax over the clusters,
# tempered so that on labelled rows it averages to their accuracy. It should at least put the errors last:

# %%
class_of = match_clusters(truth[scored], groups[scored])
correct = np.array([class_of.get(cluster) for cluster in groups[scored]]) == truth[scored]
plot_confidence(found.confidence[scored], correct, ~np.isin(truth[scored], seen))

# %% [markdown]
# Both curves fall towards the right, so a reviewer should start with the least sure images. The clusters also accept
# images that arrive later. The split's queries were never trained on:

# %%
later = parts.query
assigned = np.array([class_of.get(cluster) for cluster in found.predict(data.inputs[later])])
print(f"{np.mean(assigned == data.labels[later]):.3f} of {len(later):,} later images join the cluster of their class.")

# %% [markdown]
# ## The paper's rivals
#
# Each has its own answer to one question: with no label, what should two images, or two views, agree on?
#
# | Method | What it learns from unlabelled images | How it predicts |
# |---|---|---|
# | DTC | sharper copies of its own soft k-means assignments | nearest centre |
# | RankStats | pairs whose largest features are the same ones | a head with an output a class |
# | NCL | pairs by cosine, and nearest neighbours in a queue | likewise |
# | DualRank | RankStats on whole images and on parts, each teaching the other | likewise |
# | ORCA | agreement with the nearest row of the batch, while seen classes are held back | likewise |
# | GCD | telling each image from all others | semi-supervised k-means |
# | SimGCD (later than the paper) | GCD, plus one view's prediction as the other's target | a head |
#
# **The paper** starts them all from a ResNet-18 pre-trained with SimCLR; `profile = "paper"` does that, and needs a
# GPU. **Here** each trains the same small network for a few seconds. The first four were designed for unlabelled data
# that is all novel; [docs/discovery.md](../docs/discovery.md) says how we extend them.

# %%
data, parts = params.config(task="discovery").load()
splits = [0, 1, 2] if params.all_splits else [params.split]
runs = sweep(comparison(params.config(task="discovery"), params.methods, params.baseline_steps, splits), strict=True)
scores = table(runs, ["all", "seen", "novel", "nmi", "ari"], columns="count_given")
scores.save(params.output_dir / f"discovery_{data.name}")

# %% [markdown]
# Read the trained methods against the three k-means rows, which train nothing. One short run on one split is noisy: a
# single merged class costs about a tenth. The matrices show such accidents at a glance (up to 20 classes).
#
# To stay short, this lesson stops the baselines after 300 steps. That hurts RankStats and DualRank most, whose heads
# have not yet parted the novel numerals from seen ones. With `baseline_steps = 0` they run their 2,000 steps, and every
# method then beats plain k-means on each of the three splits.

# %%
if "confusion" in runs:
    first = runs.drop_duplicates("label")
    figure = plot_confusions(dict(zip(first["label"], first["confusion"], strict=True)), data.class_names, parts.seen)
    display(save_figure(figure, params.output_dir / f"discovery_confusion_{data.name}"))

# %% [markdown]
# Check the lower right block of each panel. A method can be perfect on the seen classes and still lose a novel one to a
# seen column, which "all" hides, since most images are of seen classes.
#
# ## The real benchmarks
#
# **Measured by us**, and shipped with the kit: frozen DINOv2-S features, three reported splits, each baseline tuned on
# hidden seen classes and trained for 2,000 steps. The true class count is given unless a row says otherwise. These are
# not the paper's conditions, and we hold none of its discovery numbers.

# %%
real = select(load_results("discovery", datasets=params.published), DISCOVERY_ROWS)
table(real, ["all", "seen", "novel"], columns="dataset").save(params.output_dir / "discovery_accuracy")

# %%
overall = table(real.rename(columns={"all": "accuracy"}), "accuracy", columns="dataset")
save_figure(dot_plot(overall), params.output_dir / "discovery_accuracy")

# %% [markdown]
# SimGCD leads on all three, narrowly. With 100 classes it is the only trained method ahead of refined k-means;
# CombEmbPlus ties with that because it is the same procedure. Compare RankStats with NCL, which shares its trainer:
# on features this good, a cosine picks pairs better than the largest coordinates do. Last, the estimated counts:

# %%
table(real[~real["count_given"]], "n_classes", columns="dataset")

# %% [markdown]
# The truth is 10, 100 and 100. With many classes the estimate runs a few short, as look-alike novel classes merge.
#
# ## Takeaways
#
# - A clustering score depends on its matching. Name the protocol, and say whether the count was given.
# - Labels of seen classes help with novel ones: they anchor centres, and they show which differences to ignore.
# - On strong features, k-means that uses the labels well is hard to beat. Keep it in the table.
# - An estimated count is a proposal. Look at the groups before believing it.
#
# ## Exercises
#
# 1. Predict what one cluster too many does to the novel accuracy, then try
#    `cluster_accuracy(truth[scored], discover(features, y, n_classes + 1).groups[scored], seen)`. And one too few?
#
#    <details><summary>Answer</summary>
#
#    One too many usually splits a class, and only its smaller part is lost. One too few loses a whole novel class,
#    a third of the novel accuracy on digits. So too many is the cheaper mistake, and a reviewer can undo it.
#    </details>
#
# 2. Can separate matchings ever give a lower "all" than the joint one? Compare them on `plain[scored]`.
#
#    <details><summary>Answer</summary>
#
#    No. The joint matching, cut in two, is one of the options that the separate matchings choose from.
#    </details>
#
# 3. Keep one label a class: `few = np.where(np.isin(np.arange(len(y)), np.unique(y, return_index=True)[1]), y, -1)`.
#    Does `discover(features, few, n_classes)` still gain from whitening?
#
#    <details><summary>Answer</summary>
#
#    Not from the labels. One image shows nothing of how a class varies, so $\Sigma$ is zero and every direction is
#    scaled alike. Only the cut to the widest axes and the final classifier remain.
#    </details>
