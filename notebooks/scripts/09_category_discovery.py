# %% [markdown]
# # 9. Can the novel classes be clustered?
#
# Search needs a query. Here there is none: we want every unlabelled image put in a group, either a seen class or a new
# one that nobody has named. This is the paper's second task. We start from k-means, give it the labels, and then leave
# the tidy benchmark for a collection with a long tail and a handful of labels. Last come the paper's rivals.
#
# **Before this:** the split ([notebook 1](01_open_set_problem.ipynb)) and the embedding
# ([notebook 3](03_combinatorial_embedding.ipynb)). **Time:** about two minutes on two CPU cores in the quick profile,
# which made the outputs below; seconds once the runs are cached. Each further rival adds up to a minute.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # the code length of CombEmb and CombEmbPlus
methods = ["orca", "simgcd", "combemb", "combemb+"]  # also dtc, rankstats, ncl, dualrank, gcd, or your module.Class
baseline_steps = 0  # 0 gives every rival its own schedule; another number shortens them, and their labels say so
protocol = "paper"  # the paper's 75/25 split, or that of gcd or orca
split = 0  # for the paper's protocol: reported (0, 1 or 2) or seeded (3 and up), or a list of novel classes
all_splits = False  # average over the three reported splits instead
count_given = True  # tell the compared methods the true number of classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, and another method's under its name: {"steps": 300, "gcd": {"temperature": 1}}
latex = {"bold_best": True, "repeat_counts": False}  # also percent, old_new, deviation and caption
published = ["auto"]  # our results to redraw: all, none or names; auto is all beside the groceries, else none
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
    correct_by_name,
    discover,
    orca_accuracy,
    reliability,
    semi_supervised_kmeans,
    separately_matched_accuracy,
    squared_distances,
)
from combemb_lib.experiments import run, sweep, table
from combemb_lib.plots import dot_plot, pictures_of, plot_confusions, plot_new_clusters, plot_reliability, save_figure
from combemb_lib.studies import (
    collection_run,
    collection_split,
    collection_table,
    comparison,
    published_collections,
    published_runs,
    wanted_sources,
    wanted_splits,
)

params = Parameters(
    globals(),
    methods=list,
    baseline_steps=int,
    protocol=str,
    all_splits=bool,
    count_given=bool,
    latex=dict,
    published=list[str],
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
matchings = {
    "one joint matching (our default)": cluster_accuracy,
    "separate matchings": separately_matched_accuracy,
    "ORCA's protocol": orca_accuracy,
}
pd.DataFrame([score([0, 0, 0, 1, 1], [0, 0, 0, 0, 0], [0]) for score in matchings.values()], list(matchings))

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
# ways. `discover` whitens like this, clusters there, and lets a classifier, fitted to the labels and the new clusters,
# draw the decision boundaries. The tables call the whole *refined* k-means.

# %%
refined = discover(features, y, n_classes, params.seed).groups
steps = {"k-means": counts(plain), "Labels pinned": counts(pinned), "Refined": counts(refined)}
plot_confusions(steps, data.class_names, seen)

# %% [markdown]
# Each row is a true class, and each title gives the accuracy. A perfect clustering is a bright diagonal. Two bright
# cells in one *column* are classes that merged; two in one *row* are a class that split. Look at the lower left block,
# where novel images land in seen classes, and at the upper right, where the opposite happens.
#
# ## A collection as people bring one
#
# So far the classes were equal in size, most were named, and we gave away their number. Now let the sizes fall to
# eight images, name half of the classes with five labels each, and give no count.
#
# k-means suffers here, because it spends its centres where the rows are: it splits a large class and loses small ones.
# So `discover` starts from an *average-linkage* tree, which merges the two groups whose rows are closest on average,
# whatever their sizes. It cuts the tree too finely, and then dissolves the groups that stand least apart. Mostly it
# stops at the best *silhouette*,
#
# $$\frac{1}{N} \sum_i \left(1 - \frac{\text{distance from } x_i \text{ to its nearest centre}}
# {\text{distance to its second nearest}}\right),$$
#
# but never merges groups that are as large, and about as far apart, as the named classes.
#
# We also score as a user would. A seen cluster keeps its name, so a novel image inside it is wrong however pure the
# cluster is. The *class-balanced* accuracy gives each class one vote. Only the two controls are told the count.

# %%
vectors = control.model.transform(data.inputs)
pile = collection_split(data.labels, named=0.5, seed=params.seed)
labels = ["k-means", "Semi-supervised k-means", "discover"]
outcomes = pd.DataFrame([collection_run(vectors, data.labels, pile, label, params.seed) for label in labels])
collection_table(outcomes, by=["label"])

# %% [markdown]
# One small draw is noisy, and the last section has larger ones. Each row of the next sheet is a cluster that
# `discover` calls new, from its most confident image to its least.

# %%
pile_truth, names = data.labels[pile.train], np.array([*data.class_names, None], object)
pile_y = names[pile.training_labels(data.labels)]  # names, with None where there is no label
model = run(params.config(task="discovery").replace(method="Refined k-means, count estimated")).model
model.discover(data.inputs[pile.train], pile_y)
found = model.discovery_
print(f"{found.n_classes} classes found, of {len(np.unique(pile_truth))}; {found.is_stray.sum()} images fit no group.")
if found.n_classes > len(found.seen_classes):
    sheet = plot_new_clusters(pictures_of(data)[pile.train], found.clusters)
    display(save_figure(sheet, params.output_dir / f"discovery_clusters_{data.name}"))

# %% [markdown]
# Intruders, if any, gather on the right. A class with two looks may be two groups, and look-alikes may be one: nothing
# in unlabelled data says otherwise. That is why [notebook 10](10_your_own_images.ipynb) lets a person review them.
#
# ## Does 0.9 mean nine in ten?
#
# The confidence compares an image's distance to its own cluster with that to the nearest rival. It is lowered where a
# cluster's labelled images are no fair sample of it. A *reliability diagram* checks such a number: sort the seen names
# that were given into bands of confidence, and count how many are right. We pool five draws.

# %%
bands = {}
for named, title in (0.5, "half of the classes named"), (2, "two classes named"):
    for draw in range(1 if params.profile == "smoke" else 5):
        drawn = collection_split(data.labels, named, draw)
        known = drawn.training_labels(data.labels)
        clusters = discover(vectors[drawn.train], np.where(known < 0, -1, drawn.seen.searchsorted(known)))
        right = correct_by_name(data.labels[drawn.train], clusters.groups, drawn.seen)
        given = (known < 0) & (clusters.groups < clusters.n_seen)
        bands[title] = bands.get(title, 0) + reliability(clusters.confidence[given], right[given], bins=5)
save_figure(plot_reliability(bands), params.output_dir / f"discovery_reliability_{data.name}")

# %% [markdown]
# Points under the diagonal are overconfident. They come from a novel class that looks just like a named one and shares
# its cluster, which no distance can reveal.
#
# ## Images that arrive later
#
# `classify` gives a later image a seen class's name, or `None` for "none of these". `novelty` ranks images by how badly
# they fit every seen class. Here are the images that the collection left out.

# %%
if len(pile.query):
    answers, confidence = found.classify(data.inputs[pile.query])
    later = pd.DataFrame(
        {"true name": names[data.labels[pile.query]], "novelty": found.novelty(data.inputs[pile.query])}
    )
    later["given its name"], later["none of these"] = answers == later["true name"], pd.isna(answers)
    kind = np.where(np.isin(data.labels[pile.query], pile.seen), "of a named class", "of another class")
    display(later.groupby(kind)[["given its name", "none of these", "novelty"]].mean().round(2))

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
# GPU. **Here** each trains the same small network, at its own schedule, on the tidy split of the first section. The
# first four were designed for unlabelled data that is all novel; [docs/discovery.md](../docs/discovery.md) says how we
# extend them. CombEmb applies `discover` to its learnt embedding. CombEmbPlus applies it to its backbone's features,
# so with a frozen backbone it owes nothing to its codes, and differs from refined k-means only in that the control
# first scales the rows to unit length.

# %%
data, parts = params.config(task="discovery").load()
chosen = wanted_splits(params.split, params.all_splits)
runs = sweep(comparison(params.config(task="discovery"), params.methods, params.baseline_steps, chosen), strict=True)
scores = table(runs, ["all", "seen", "novel", "balanced_all", "nmi", "ari"], columns="count_given")
scores.save(params.output_dir / f"discovery_{data.name}", **params.latex)

# %% [markdown]
# Read the trained methods against the three k-means rows, which learn no embedding.
# One run on one split is noisy, since a single merged class costs much. The matrices show such accidents at a glance
# (up to 20 classes).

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
sources = wanted_sources(params.published, params.dataset)
real = published_runs("discovery", sources)
if len(real):
    accuracies = table(real, ["all", "seen", "novel"], columns="dataset")
    display(accuracies.save(params.output_dir / "discovery_accuracy_published", **params.latex))
    overall = dot_plot(table(real, "all", columns="dataset"))
    display(save_figure(overall, params.output_dir / "discovery_accuracy_published"))

# %% [markdown]
# Compare RankStats with NCL, which shares its trainer: on features this good, a cosine picks pairs better than the
# largest coordinates do. And here are long-tailed collections drawn from larger data sets, with the reliability of the
# names that `discover` gave in them.

# %%
collections = published_collections(sources)
if len(collections):
    display(collection_table(collections[collections["protocol"] != "three quarters named"]))
    pooled = collections[collections["label"] == "discover"].groupby("dataset")["reliability"].sum()
    display(save_figure(plot_reliability(dict(pooled)), params.output_dir / "discovery_reliability_published"))

# %% [markdown]
# ## Takeaways
#
# - A clustering score depends on its matching. Name the protocol, and say whether the count was given.
# - Labels of seen classes help with novel ones: they anchor centres, show which differences to ignore, and say how
#   fine a class is.
# - Methods that expect equal classes do well on benchmarks and badly on a long tail. Test on both.
# - An estimated count is a proposal. Look at the groups before believing it.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Which costs more accuracy, one cluster too many or one too few?
#
# <details><summary>Answer</summary>
#
# ```python
# for count in n_classes - 1, n_classes, n_classes + 1:
#     print(count, cluster_accuracy(truth[scored], discover(features, y, count).groups[scored], seen))
# ```
#
# One too few loses a whole class. One too many usually splits a class, and only its smaller part is lost.
# So too many is the cheaper mistake, and a reviewer can undo it.
# </details>
#
# **2.** Can separate matchings ever give a lower "all" than the joint one?
#
# <details><summary>Answer</summary>
#
# ```python
# joint, separate = (score(truth[scored], plain[scored], seen) for score in list(matchings.values())[:2])
# assert separate.all >= joint.all
# ```
#
# No. The joint matching, cut in two, is one of the options that the separate matchings choose from.
# </details>
#
# **3.** Keep one label a class. Can `discover` still learn which differences to ignore?
#
# <details><summary>Answer</summary>
#
# ```python
# few = np.where(np.isin(np.arange(len(y)), np.unique(y, return_index=True)[1]), y, -1)
# print(cluster_accuracy(truth[scored], discover(features, few, n_classes).groups[scored], seen))
# ```
#
# Not from the labels, since one image shows nothing of how a class varies. But an image and its nearest neighbours are
# usually of one class, and their differences go into $\Sigma$ too.
# </details>
