# %% [markdown]
# # 1. The open-set problem
#
# **What is the split, and why does an ordinary classifier swallow novel classes?**
#
# You should know what a classifier is. The notebook runs in seconds on any CPU.
#
# The course follows Kim, Kang and Han, *Open-Set Representation Learning through Combinatorial Embedding* (CVPR 2023).
# This kit was built from the paper's supplement, without its main text, so the lessons mark where things come from:
# **Stated** is in the supplement, **Reconstructed** is our reading of the method, and **Ours** is our own choice.
# Every number that a cell prints is measured here.
#
# To change a parameter, edit the next cell and run it. Then run any cell that you want to redo.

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
from sklearn.linear_model import LogisticRegression

from combemb_lib.cli import Parameters
from combemb_lib.lessons import (
    examples,
    load_single_label,
    partition_explorer,
    plot_partition,
    toy_classes,
    where_novel_classes_go,
)
from combemb_lib.plots import PAGE, plot_contact_sheet, plot_predictions, plot_split, save_figure, subplots
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.studies import ordinary_classifier, prediction_snapshot, published_snapshots

params = Parameters(globals())  # params.bits is the variable `bits` as it is now, checked

# %% [markdown]
# ## A classifier has no room for anything new
#
# Start in the plane. Classes A, B and C (circles) are *seen*: somebody labelled them. D and E (triangles) are *novel*:
# they turn up in the data, but nobody has named them. A classifier over $S$ seen classes answers
#
# $$\hat y(x) = \arg\max_{c \in \lbrace 1, \dots, S\rbrace } \ w_c^\top x + b_c ,$$
#
# so it cuts the plane into $S$ regions, and each of them already has an owner.

# %%
points, classes = toy_classes(n_seen=3)
seen_points, seen_classes = points[classes < 3], classes[classes < 3]

ordinary = LogisticRegression().fit(seen_points, seen_classes)
plot_partition(points, classes, 3, [ordinary])

# %% [markdown]
# After each name comes the classifier's answer. D gets the same answer as A, and E the same as C, although both lie
# well apart from them. More labels for A, B and C would not help, since there is no fourth answer to give.
#
# ## Several coarse classifiers leave room
#
# Now ask smaller questions: "A or not?", "B or not?", "C or not?". Each question groups the seen classes into $K = 2$
# *meta-classes*, so the labels we have are enough to train it. The $M$ answers together make a point's *code*:
#
# $$c(x) = \big(c_1(x), \dots, c_M(x)\big), \qquad \text{one of } K^M \text{ possible codes.}$$

# %%
meta_class_sets = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]])  # a row a question: its answer for A, B and C
coarse = [LogisticRegression().fit(seen_points, answers[seen_classes]) for answers in meta_class_sets]
print(f"3 such questions allow {2**3} codes, and {params.bits} allow {2**params.bits:,}.")

figure, axes = subplots(1, 3, PAGE, 2.7)
for count, ax in enumerate(axes, start=1):
    plot_partition(points, classes, 3, coarse[:count], ax)
save_figure(figure, params.output_dir / "open_set_partition")

# %% [markdown]
# White regions belong to no seen class. With two classifiers D has one to itself, and with three so has E. D's code,
# 110, even describes it: "like A, like B, unlike C". Neither class had a single label. This is the idea of CombEmb.
#
# In JupyterLab, the slider adds the classifiers one at a time and counts the points that are still swallowed.

# %%
partition_explorer(points, classes, 3, coarse)

# %% [markdown]
# ## The split
#
# To test the idea on real images, we take a labelled data set and pretend to know less. The default is 800 photographs
# from grocery shops. Their `inputs` are feature vectors from DINOv2, a pretrained network, and their `pictures` are
# only for us to look at.
#
# **Stated:** three quarters of the classes are seen and the rest are novel. Half the images of the
# seen classes are labelled. The other half, with half the images of the novel classes, are unlabelled. The remaining
# novel images are queries, and they search the unlabelled ones. **Ours:** the halving is done class by class, and a
# data set's official training and test images are pooled first.

# %%
data, parts = load_single_label(params.config())
names = np.array(data.class_names)
print(data, parts, sep="\n")

shown = [np.concatenate(examples(data.labels, parts.unlabelled, kind[:12])) for kind in (parts.seen, parts.novel)]
plot_contact_sheet(data, shown, ["seen", "novel"], [names[data.labels[row]] for row in shown])

# %%
save_figure(plot_split(data.labels, parts, data.class_names), params.output_dir / "open_set_split")

# %% [markdown]
# The hatched bars have no labelled part. They do have an unlabelled part, so a method meets the novel classes while it
# trains, without knowing which images they are. It is given only `inputs[parts.train]` and the labels below:

# %%
y = parts.training_labels(data.labels)
print(f"{np.sum(y == -1)} of the {len(y)} labels are -1, which means unlabelled.")

assert not np.isin(y, parts.novel).any()  # no novel label reaches training
assert not np.isin(parts.query, parts.train).any()  # and no query does

# %% [markdown]
# ## The same failure on real images
#
# We fit a logistic regression to the labelled images, and see where it sends the unlabelled ones.

# %%
data, parts = load_single_label(params.config())
probabilities = ordinary_classifier(data, parts, params.device)  # (images, seen classes)

confidence = probabilities.max(axis=1)
for kind, members in ("seen", parts.seen), ("novel", parts.novel):
    rows = parts.unlabelled[np.isin(data.labels[parts.unlabelled], members)]
    print(f"Median confidence on {kind} classes: {np.median(confidence[rows]):.0%}")
snapshot = prediction_snapshot(data, parts, probabilities)
print(where_novel_classes_go(snapshot))
plot_predictions(snapshot)

# %% [markdown]
# Below the rule every answer is wrong, as there is no right one to give. Where the confidence is lower on novel
# classes, a threshold could flag some of those images as strange. It could not say which of them belong together.
#
# ## What that costs a search
#
# A search ranks the database for a query. If $R$ images have the query's class, and the $i$-th of them comes at rank
# $r_i$, the *average precision* is
#
# $$\mathrm{AP} = \frac1R \sum_{i=1}^{R} \frac{i}{r_i},$$
#
# and mAP is its mean over the queries. Short codes give many images the same score. **Ours:** we then average over
# every order of the tied images, so that the order of the database cannot flatter a method.

# %%
ranking = np.array([True, False, True, False])  # which results have the query's class, best first
ranks = np.flatnonzero(ranking) + 1
by_hand = np.mean(np.arange(1, len(ranks) + 1) / ranks)

assert np.isclose(by_hand, mean_average_precision([[4, 3, 2, 1]], [1], ranking.astype(int)))
print(f"In this order: {by_hand:.3f}")
print(f"All four tied: {mean_average_precision([[0, 0, 0, 0]], [1], ranking.astype(int)):.3f}")

# %% [markdown]
# Now use the classifier as a search engine: store each image's predicted class, and score it by the query's probability
# of that class.

# %%
data, parts = load_single_label(params.config())
probabilities = ordinary_classifier(data, parts, params.device)

queries = parts.query[:: len(parts.query) // 500 + 1]  # a few hundred are enough here
stored = probabilities[parts.unlabelled].argmax(axis=1)
scores = probabilities[queries][:, stored]

truth = data.labels[queries], data.labels[parts.unlabelled]
print(f"mAP of novel queries, by predicted class: {mean_average_precision(scores, *truth):.3f}")
print(f"mAP of novel queries, in a random order:  {mean_average_precision(0 * scores, *truth):.3f}")

# %% [markdown]
# A novel query can only find the seen class that swallowed it, with its own classmates mixed in. Keep this score in
# mind: a model that lands near it has merged the novel classes into the seen ones.
#
# ## On CIFAR-10
#
# The same picture for the paper's first benchmark, from results that ship with the kit. The classifier works on the
# features of a frozen network.

# %%
(cifar,) = published_snapshots("classifier", ["cifar10-frozen-resnet18"]).values()
print(cifar["title"], where_novel_classes_go(cifar), sep="\n")
save_figure(plot_predictions(cifar), params.output_dir / "open_set_classifier_cifar10")

# %% [markdown]
# The mistakes are mostly sensible, and that is the opening: a novel class is a bit like one seen class and a bit like
# another. One answer cannot say so, but several can.
#
# ## Takeaways
#
# - Labels cover only the seen classes. The unlabelled images mix seen and novel ones, and the queries are all novel.
# - A classifier over $S$ classes has $S$ regions, all taken, so it swallows whatever is new.
# - $M$ coarse classifiers have up to $K^M$ regions, most of them free.
#
# [Notebook 2](02_meta_classes.ipynb) chooses the coarse questions.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Three yes-or-no classifiers have eight codes, but the toy picture has seven regions. Which code is missing?
#
# <details><summary>Answer</summary>
#
# 111: no point of the plane is on the A side, the B side and the C side at once. Three lines make at most seven
# regions. In three or more dimensions all eight codes can occur, which is one reason to work in a wide embedding.
#
# </details>
#
# **2.** Move D straight behind A, by (-2.5, 1.5). Does it keep a code of its own?
#
# <details><summary>Answer</summary>
#
# No, it gets A's code, 100. Free regions help only if the novel classes land in them. So CombEmb also *learns* the
# space, with two losses that use the unlabelled images ([notebook 3](03_combinatorial_embedding.ipynb)).
#
# ```python
# moved = points + np.where(classes[:, None] == 3, (-2.5, 1.5), 0)
# plot_partition(moved, classes, 3, coarse)
# ```
#
# </details>
#
# **3.** In `ranking`, what are the best and the worst AP over all orders? Is the tied score halfway between them?
#
# <details><summary>Answer</summary>
#
# 1 and (1/3 + 2/4) / 2 = 0.417. Halfway is 0.708, but the mean over all six placements is 0.681. A metric that broke
# ties by database order could report anything in that range for the same codes.
#
# ```python
# for order in [4, 2, 3, 1], [1, 3, 2, 4], [0, 0, 0, 0]:
#     print(f"{mean_average_precision([order], [1], ranking.astype(int)):.3f}")
# ```
#
# </details>
