# %% [markdown]
# # 2. Meta-classes
#
# **How are meta-class sets built, and what do they group?**
#
# Here you start to build CombEmb: the meta-class sets now, the network and its losses in notebook 3, and the training
# loop in notebook 4. This follows [notebook 1](01_open_set_problem.ipynb), assumes k-means and a little PyTorch, and
# takes seconds on a CPU. After each function, `check` tries it on a small example, so change them freely.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of the library's CombEmb, such as {"subspace_width": 20}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import nn
from torch.nn.functional import cross_entropy

from combemb_lib.cli import Parameters
from combemb_lib.combemb import random_sets
from combemb_lib.experiments import run
from combemb_lib.lessons import (
    Workbench,
    check,
    closest_classes,
    meta_class_explorer,
    plot_meta_set,
    plot_set_agreement,
)
from combemb_lib.plots import plot_codewords, save_figure
from combemb_lib.studies import published_snapshots

params = Parameters(globals())

# %% [markdown]
# ## How many questions, with how many answers?
#
# A *meta-class set* is one coarse question: a grouping of the $S$ seen classes into $K$ *meta-classes*. Its answer is
# one *subcode* of the image's code, and takes $\log_2 K$ bits. So a budget of bits buys
#
# $$M = \frac{\text{bits}}{\log_2 K} \quad \text{sets.}$$
#
# **Reconstructed:** $K = 4$. **Ours:** with fewer than five seen classes there is nothing to group into four, so $K$
# becomes 2 and $M$ doubles. A `Workbench` holds these numbers, and the data of the split as tensors.
#
# **Stated:** the supplement compares two ways to make the sets, *Random* and *Clustering*. Random shuffles the classes
# and deals them into $K$ piles, once for each set. Here is the first such set, with an image for each class.

# %%
task = Workbench(params.config())
print(f"{params.bits} bits: {task.M} sets of {task.K} meta-classes.")
print(f"Of the {task.K**task.M:,} codes, the seen classes need {task.S}.")

plot_meta_set(random_sets(task.S, task.M, task.K, params.seed)[0], task.data, task.split)

# %% [markdown]
# A network can learn any such grouping by heart, but classes share a row only by luck. So there is no telling which row
# a *novel* class will go to, or whether all its images will go to the same one.
#
# ## Which classes are alike?
#
# We would like each meta-class to mean something, such as "a carton" or "round and red". **Reconstructed:** train an
# ordinary classifier on the labelled images, and take its weight row $w_c$ as the embedding of class $c$.
#
# This is PyTorch's whole routine: compute a loss, let `backward` find its gradient, and have the optimiser step against
# it. **Ours:** we start from zero and stop early, while alike classes still have very alike rows. Exercise 2 shows the
# price of that.


# %%
def class_embeddings(x, y, S, steps=20):
    """(S, width) rows of a linear classifier of the (L, width) features x, whose classes are y."""
    classifier = nn.Linear(x.shape[1], S)
    nn.init.zeros_(classifier.weight)
    nn.init.zeros_(classifier.bias)
    optimiser = torch.optim.SGD(classifier.parameters(), lr=0.001)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = cross_entropy(classifier(x), y)  # Key: the classifier's cross-entropy against y
        loss.backward()  # Key: find the gradient of the loss
        optimiser.step()
    return classifier.weight.detach().numpy()


check(class_embeddings)

# %%
task = Workbench(params.config())
print(closest_classes(class_embeddings(task.labelled, task.y, task.S), task.seen_names))

# %% [markdown]
# ## Cluster them, through different coordinates
#
# Running k-means on the rows gives one good set. Running it again gives the same set, and a repeated question tells us
# nothing new. So each set looks at the classes through its own random subset $I_m$ of $Q$ coordinates:
#
# $$g_m = \text{k-means}_K\big(w_1[I_m], \dots, w_S[I_m]\big), \qquad |I_m| = Q .$$
#
# Here $g_m(c)$ is the meta-class of class $c$ in set $m$. **Stated:** $Q = 50$. **Reconstructed:** its role.


# %%
def one_set(W, K, Q, random):
    """(S,) the meta-class of each row of W. `random` is a NumPy generator."""
    columns = random.permutation(W.shape[1])[:Q]  # Key: Q of W's column numbers, drawn with `random`
    kmeans = KMeans(K, n_init=1, random_state=0)
    return kmeans.fit_predict(W[:, columns])  # Key: the cluster of each row, seen through those columns


check(one_set)

# %%
bench = Workbench(params.config())
W = class_embeddings(bench.labelled, bench.y, bench.S)
random = np.random.default_rng(params.seed)
sets = np.array([one_set(W, bench.K, 50, random) for _ in range(bench.M)])  # (M, S)
constructions = {"Clustering": sets, "Random": random_sets(bench.S, bench.M, bench.K, params.seed)}

save_figure(plot_meta_set(sets[0], bench.data, bench.split), params.output_dir / "meta_class_set")

# %% [markdown]
# Nobody told the classifier what these classes have in common. In JupyterLab, step through your sets, and try to name
# each row. Then try the same with the random ones.

# %%
meta_class_explorer(constructions, bench.data, bench.split)

# %% [markdown]
# ## A class's codeword
#
# Reading across all the sets gives each seen class a *codeword*, $\big(g_1(c), \dots, g_M(c)\big)$. It is the code that
# training will ask for on that class's labelled images.

# %%
plot_codewords(sets.T, bench.seen_names)

# %% [markdown]
# A column is a set, and a row is a codeword. The numbers are only names: meta-class 2 of one set has nothing to do with
# meta-class 2 of the next. What matters is how often two rows agree. Each title below gives the correlation between
# that count and the cosine of the two classes' embeddings: it is high if alike classes get alike codewords.

# %%
plot_set_agreement(constructions, W, bench.seen_names)

# %% [markdown]
# ## The library's sets
#
# Plain k-means can repeat a set, and can give two look-alike classes the very same codeword, so that nothing would tell
# them apart. **Ours:** the library's `clustered_sets` is your `one_set`, after which it moves as few classes as it must
# to mend both. `CombEmb.fit` calls it first of all, on a classifier that has trained for longer than yours. Here `run`
# fits a model, or loads it from the cache.


# %%
def count_distinct(sets):
    """Two sets are the same if they put the same pairs of classes together."""
    return len({(groups[:, None] == groups).tobytes() for groups in sets})


model = run(params.config(settings={"meta_classes": "clustering"})).model
for name, each in {"Yours": sets, "The library's": model.meta_class_sets_}.items():
    print(f"{name}: {count_distinct(each)} distinct sets of {len(each)},", end=" ")
    print(f"and {len(np.unique(each.T, axis=0))} codewords for {each.shape[1]} classes.")

# %% [markdown]
# ## On CIFAR-10
#
# The sets of a run that ships with the kit, at 24 bits, on CIFAR-10 under a frozen network.

# %%
(cifar,) = published_snapshots("codewords", ["cifar10-frozen-resnet18"]).values()
print(cifar["title"])
cifar_names = [cifar["class_names"][label] for label in cifar["seen"]]
save_figure(plot_codewords(cifar["meta_classes"].T, cifar_names), params.output_dir / "meta_classes_cifar10")

# %% [markdown]
# Does clustering matter for search? **Stated:** on CIFAR-10 at 24 bits the supplement reports an mAP of 0.692 with
# Clustering and 0.660 with Random, against 0.290 for the GPQ baseline. Most of its gain comes from having many coarse
# questions at all. [Notebook 8](08_ablations.ipynb) measures the difference again.
#
# ## Takeaways
#
# - A meta-class set groups the seen classes into $K$ meta-classes, and supplies one subcode.
# - Clustering makes each set meaningful, and random coordinates make the sets differ.
# - The sets are fixed before the main training, from the labelled images alone.
#
# [Notebook 3](03_combinatorial_embedding.ipynb) turns them into a network and three losses.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** How many distinct sets will you get if $Q$ is the whole width of `W`? And with $Q = 2$?
#
# <details><summary>Answer</summary>
#
# With every coordinate, one or very few: only their order changes, and distances do not depend on it. With two the
# sets differ, but they are much closer to random.
#
# ```python
# for Q in W.shape[1], 50, 2:
#     print(Q, count_distinct([one_set(W, bench.K, Q, random) for _ in range(bench.M)]))
# ```
#
# </details>
#
# **2.** Train the classifier for 1,000 steps. Will alike classes share more subcodes, or fewer?
#
# <details><summary>Answer</summary>
#
# Fewer. To tell look-alikes apart, a classifier must weigh what differs between them, so their rows part. The sets
# become harder to name, but the codewords move apart, which search needs. The library makes this choice.
#
# ```python
# trained = class_embeddings(bench.labelled, bench.y, bench.S, steps=1000)
# longer = np.array([one_set(trained, bench.K, 50, random) for _ in range(bench.M)])
# plot_set_agreement({"20 steps": sets, "1,000 steps": longer}, W, bench.seen_names)
# ```
#
# </details>
#
# **3.** Why not take $K = S$, so that every set is as informative as it can be?
#
# <details><summary>Answer</summary>
#
# There is only one way to put $S$ classes into $S$ groups. All $M$ questions would be the ordinary classifier of
# notebook 1, and would tend to make the same mistake on a novel class.
#
# </details>
