# %% [markdown]
# # 2. Meta-classes
#
# **How are meta-class sets built, and what do they group?**
#
# This follows [notebook 1](01_open_set_problem.ipynb), and assumes that you know k-means. It trains one model, in under
# a minute on two CPU cores. That run is cached, and notebooks 3 to 7 reuse it.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of CombEmb, such as {"subspace_width": 20}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from combemb_lib.cli import Parameters
from combemb_lib.combemb import clustered_sets, code_shape, random_sets
from combemb_lib.experiments import codeword_similarity, load_arrays, run
from combemb_lib.lessons import load_single_label, meta_class_explorer, plot_meta_set
from combemb_lib.plots import PAGE, plot_codeword_similarity, plot_codewords, save_figure, subplots
from combemb_lib.widgets import LiveCurves

params = Parameters(globals())  # params.bits is `bits` as it is now, checked

# %% [markdown]
# ## How many questions, with how many answers?
#
# A *meta-class set* is one coarse question: a grouping of the $S$ seen classes into $K$ *meta-classes*. Its answer is
# one *digit* of the code, and takes $\log_2 K$ bits. So a budget of bits buys
#
# $$M = \frac{\text{bits}}{\log_2 K} \quad \text{sets.}$$
#
# **Reconstructed:** $K = 4$. **Ours:** with fewer than five seen classes there is nothing to group into four, so $K$
# becomes 2 and $M$ doubles.

# %%
data, parts = load_single_label(params.config())
model = run(params.config(settings={"meta_classes": "clustering"}), LiveCurves()).model
seen_names = [data.class_names[label] for label in parts.seen]

S = len(parts.seen)
M, K = code_shape(params.bits, model.n_meta_classes, S)
assert params.bits == M * np.log2(K)
print(f"{params.bits} bits: {M} sets of {K} meta-classes. Of the {K**M:,} codes, the seen classes need {S}.")

# %% [markdown]
# ## The simplest sets: deal the classes out
#
# **Stated:** the supplement compares two ways to make the sets, *Random* and *Clustering*. Random shuffles the classes
# and deals them into $K$ piles, once for each set.

# %%
dealt = random_sets(S, M, K, params.seed)  # (M, S): each set's meta-class for each seen class
plot_meta_set(dealt[0], data, parts)

# %% [markdown]
# This is the first set, with one image for each class. A network can learn any such grouping by heart, but classes
# share a row only by luck. So there is no telling which row a *novel* class will go to, or whether all its images
# will go to the same one.
#
# ## Better sets: cluster the classes
#
# We would like each meta-class to mean something, such as "has a loop" or "has wheels". For that we need to know which
# classes are alike. **Reconstructed:** train an ordinary classifier on the labelled images, and take its weight row
# $w_c$ as the embedding of class $c$. `fit` does this first, and keeps the rows. Alike classes have alike rows:

# %%
W = model.class_embeddings_  # (S, width)
unit_rows = W / np.linalg.norm(W, axis=1, keepdims=True)
first, second = np.triu_indices(S, 1)
cosines = (unit_rows @ unit_rows.T)[first, second]

print(f"{S} class embeddings of {W.shape[1]} numbers. The closest pairs:")
for pair in np.argsort(-cosines)[:3]:
    print(f"  {seen_names[first[pair]]} and {seen_names[second[pair]]}: cosine {cosines[pair]:+.2f}")

# %% [markdown]
# Running k-means on the rows gives one good set. Running it again gives the same set, and a repeated question tells us
# nothing new. So each set looks at the classes through its own random subset $I_m$ of $Q$ coordinates:
#
# $$g_m = \text{k-means}_K\big(w_1[I_m], \dots, w_S[I_m]\big), \qquad |I_m| = Q .$$
#
# Here $g_m(c)$ is the meta-class of class $c$ in set $m$. **Stated:** $Q = 50$. **Reconstructed:** its role.

# %%
Q = model.subspace_width
random = np.random.default_rng(params.seed)


def one_set(W):
    coordinates = random.permutation(W.shape[1])[:Q]
    return KMeans(K, n_init=3, random_state=params.seed).fit_predict(W[:, coordinates])


by_hand = np.array([one_set(W) for _ in range(M)])

# The library draws other random numbers, so we compare the two where there is one right answer: K plain clumps.
clumps = np.repeat(random.normal(size=(K, 80)), 3, axis=0) + random.normal(scale=0.001, size=(3 * K, 80))
assert adjusted_rand_score(one_set(clumps), clustered_sets(clumps, 1, K, Q, params.seed)[0]) == 1

plot_meta_set(by_hand[0], data, parts)

# %% [markdown]
# Now classes that share a row tend to share a shape. One problem is left: with few classes, different coordinates often
# give the same grouping. **Ours:** when a set repeats an earlier one, the library moves classes until it is new. It
# also sees to it that no meta-class is empty and that no two seen classes have the same code, as far as the numbers
# allow.

# %%
clustered = clustered_sets(W, M, K, Q, params.seed)
assert np.array_equal(clustered, model.meta_class_sets_)  # these are the sets that the model trained on


def count_distinct(sets):
    """Two sets are the same if they put the same pairs of classes together."""
    return len({(groups[:, None] == groups).tobytes() for groups in sets})


print(
    f"Distinct sets, of {M}: {count_distinct(by_hand)} from plain k-means, {count_distinct(clustered)} in the library"
)

# %% [markdown]
# In JupyterLab, step through the sets and compare the two constructions.

# %%
meta_class_explorer({"clustering": clustered, "random": dealt}, data, parts)

# %% [markdown]
# ## A class's codeword
#
# Reading across all the sets gives each seen class a *codeword*, $\big(g_1(c), \dots, g_M(c)\big)$. It is the code that
# training will ask for on that class's labelled images.

# %%
plot_codewords(clustered.T, seen_names)

# %% [markdown]
# A column is a set, and a row is a codeword. The numbers are only names: meta-class 2 of one set has nothing to do with
# meta-class 2 of the next. What matters is how often two rows agree.

# %%
figure, axes = subplots(1, 2, PAGE, 2.9)
for ax, (title, sets) in zip(axes, {"Clustering": clustered, "Random": dealt}.items(), strict=True):
    plot_codeword_similarity(sets.T, seen_names, brightest=M, ax=ax)
    ax.set_title(title, size=8)
    shared = codeword_similarity(sets.T)[first, second]
    print(f"{title}: correlation of shared digits with the classes' cosine, {np.corrcoef(shared, cosines)[0, 1]:+.2f}")
figure

# %% [markdown]
# Under Clustering, the pairs that share most digits are the closest pairs printed earlier. Under Random some pairs
# share many digits too, but which ones is luck.
#
# ## On CIFAR-10
#
# The sets of a run on photographs (frozen DINOv2 features, 24 bits), from results that ship with the kit.

# %%
cifar = load_arrays("codewords-cifar10-features")
cifar_names = [cifar["class_names"][label] for label in cifar["seen"]]

figure, (left, right) = subplots(1, 2, PAGE, 2.6)
plot_codewords(cifar["meta_classes"].T, cifar_names, ax=left)
plot_codeword_similarity(cifar["meta_classes"].T, cifar_names, ax=right)
save_figure(figure, params.output_dir / "meta_classes_cifar10")

# %% [markdown]
# The small animals (bird, cat, frog) often share a meta-class, and so do airplane and ship, though nobody told the
# classifier about either group. Horse and truck mostly stand alone. With seven classes in four groups, some have to.
#
# Does it matter for search? **Stated:** on CIFAR-10 at 24 bits the supplement reports an mAP of 0.692 with Clustering
# and 0.660 with Random, against 0.290 for the GPQ baseline. Most of its gain comes from having many coarse questions at
# all. [Notebook 8](08_ablations.ipynb) measures the difference again.
#
# ## Takeaways
#
# - A meta-class set groups the seen classes into $K$ meta-classes, and supplies one digit of the code.
# - Clustering makes each set meaningful, and random coordinates make the sets differ.
# - The sets are fixed before the main training, from the labelled images alone.
#
# [Notebook 3](03_combinatorial_embedding.ipynb) turns them into an embedding and three losses.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Set `Q = W.shape[1]` in the k-means cell. How many distinct sets will plain k-means give?
#
# <details><summary>Answer</summary>
#
# One, or very nearly. Every set then sees all the coordinates, only in another order, and distances do not depend on
# the order. Now try `Q = 2`: the sets differ, but they are much closer to random.
#
# </details>
#
# **2.** What does `count_distinct(random_sets(5, 12, 4))` return?
#
# <details><summary>Answer</summary>
#
# 10. Five classes in four groups means one pair and three singles, and there are ten pairs. The last two sets have to
# repeat. Six classes have 65 such groupings and seven have 350.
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
