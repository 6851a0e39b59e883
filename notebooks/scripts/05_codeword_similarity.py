# %% [markdown]
# # 5. Codeword similarity
#
# **Which classes share digits?**
#
# This follows [notebook 3](03_combinatorial_embedding.ipynb), and draws the supplement's Figure 1. It takes seconds on
# a CPU if that notebook's model is cached, and under a minute on two cores if not.
#
# A novel class was never given a code. If the idea of CombEmb is right, it has made one from the digits of the seen
# classes that it resembles.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of CombEmb, such as {"meta_classes": "random"}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np

from combemb_lib.cli import Parameters
from combemb_lib.experiments import codeword_similarity, load_arrays, nearest_classes, run
from combemb_lib.lessons import load_single_label
from combemb_lib.plots import plot_codeword_similarity, plot_codewords, save_figure
from combemb_lib.studies import codeword_snapshot
from combemb_lib.widgets import LiveCurves, search_explorer

params = Parameters(globals())  # params.bits is `bits` as it is now, checked

# %% [markdown]
# ## From images to classes
#
# The images of one class do not all get the same code, so we let them vote. **Stated:** a class's *codeword* is, set by
# set, the commonest digit among its unlabelled images $U_a$:
#
# $$w_m(a) = \mathrm{mode} \lbrace c_m(x) : x \in U_a \rbrace .$$
#
# This uses the hidden labels. That is fair here, since we are explaining a finished model and choosing nothing.

# %%
data, parts = load_single_label(params.config())
result = run(params.config(), LiveCurves())
codes, truth = result.model.encode(data.inputs[parts.unlabelled]), data.labels[parts.unlabelled]


def codeword(label):
    return [np.bincount(digits, minlength=1).argmax() for digits in codes[truth == label].T]


codewords = np.array([codeword(label) for label in range(len(data.class_names))])

assert np.array_equal(codewords, codeword_snapshot(result)["codewords"])
plot_codewords(codewords, data.class_names, parts.novel)

# %% [markdown]
# Above the rule are the seen classes, and below it, in bold, the novel ones. A vote can hide a split class, so we check
# how closely the images follow their codeword, and whether the seen classes got the codewords that they were taught.

# %%
for kind, members in ("Seen", parts.seen), ("Novel", parts.novel):
    rows = np.isin(truth, members)
    print(f"{kind} images have {np.mean(codes[rows] == codewords[truth[rows]]):.0%} of their class's digits.")
taught = result.model.meta_class_sets_.T
print(f"Seen codewords have {np.mean(codewords[parts.seen] == taught):.0%} of the digits that they were taught.")

# %% [markdown]
# The novel classes are looser than the seen ones, but their codewords are still fair summaries.
#
# ## Figure 1
#
# **Stated:** the similarity of two classes is the number of digits on which their codewords agree. The diagonal is left
# blank, and red boxes mark the two nearest classes of each novel class.
#
# $$\text{similarity}(a, b) = \sum_{m=1}^{M} \big[ w_m(a) = w_m(b) \big] .$$
#
# **Ours:** small counts often tie, so a dotted box marks any class that is level with the second nearest.

# %%
similarity = (codewords[:, None] == codewords[None]).sum(axis=2)

assert np.array_equal(similarity, codeword_similarity(codewords))
figure = plot_codeword_similarity(codewords, data.class_names, parts.novel)
save_figure(figure, params.output_dir / f"figure1_{data.name}")

# %% [markdown]
# Read the bold rows. No cell reaches the full count, so each novel class has a codeword of its own. A full count would
# mean that it had been swallowed. A row can still lean towards a relative, often the class that swallowed most of it in
# [notebook 1](01_open_set_problem.ipynb). Small counts mean little, as a quarter of the digits agree by luck.
#
# ## One search, digit by digit
#
# The same holds for a single image. Below are a novel query and its results, with a row for each digit of the code. A
# dot means that the result has the query's digit, and a cross that it has another. On the left are the seen classes
# that share that digit with the query.

# %%
explorer = search_explorer(result.model, data, parts)
explorer.figure

# %% [markdown]
# No single row identifies the query, since each is true of some seen class too. The combination does, and the best
# results agree with the query on all or nearly all of it.
#
# In JupyterLab, pick another query and look for one that fails. You can also upload a picture, which is shrunk to the
# size of the data. For the numerals, draw in white on black and fill the frame.

# %%
explorer

# %% [markdown]
# ## On CIFAR-10
#
# Likeness is easier to judge for photographs. This is Figure 1 with the supplement's novel classes, from results that
# ship with the kit (frozen DINOv2 features, 24 bits, one run).

# %%
cifar = load_arrays("codewords-cifar10-features")
figure = plot_codeword_similarity(cifar["codewords"], cifar["class_names"], cifar["novel"])
save_figure(figure, params.output_dir / "figure1_cifar10_dinov2")


# %%
def print_relatives(snapshot, count):
    names, shared = snapshot["class_names"], codeword_similarity(snapshot["codewords"])
    for label in snapshot["novel"][:count]:
        nearest, _ = nearest_classes(shared, label)
        print(f"{names[label]}:", ", ".join(f"{names[other]} ({shared[label, other]})" for other in nearest))


print_relatives(cifar, 3)

# %% [markdown]
# **Stated:** in the supplement's figure, from a VGG trained on the images, dog is nearest to cat and then deer, and
# automobile is near airplane and ship. **Our run agrees in part.** Dog is nearest to cat here too, and deer to horse.
# Automobile is near nothing much: it shares as many digits with horse as with truck. Only the larger counts carry
# meaning, and ten classes leave room for all the codewords to be far apart.
#
# With 100 classes the codewords are more crowded, and there are closer relatives to find. Here are the first novel
# classes of CIFAR-100, with the digits that they share out of 12. The whole matrix is saved as
# `figure1_cifar100_dinov2`.

# %%
cifar100 = load_arrays("codewords-cifar100-features")
figure = plot_codeword_similarity(cifar100["codewords"], cifar100["class_names"], cifar100["novel"])
save_figure(figure, params.output_dir / "figure1_cifar100_dinov2")
print_relatives(cifar100, 12)

# %% [markdown]
# Many of these neighbours are the ones you would name. But a count of 12 is a failure: those two classes have the same
# codeword, and a search for one finds the other.
#
# ## Takeaways
#
# - When training succeeds, a novel class settles on a codeword that no seen class has, and borrows most from the
#   classes that it resembles.
# - The count of shared digits is a coarse measure of likeness, and ties are common.
# - A novel class that shares every digit with another class has been merged into it.
#
# [Notebook 6](06_retrieval.ipynb) measures how good the search is.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** How many of 12 digits would two random codewords share, with $K = 4$? How often would they share 7 or more?
#
# <details><summary>Answer</summary>
#
# Three on average. `scipy.stats.binom.sf(6, 12, 1 / 4)` gives 1.4% for seven or more. So a cell of 3 or 4 means
# nothing, and one of 7 or 8 does.
#
# </details>
#
# **2.** Could you have drawn the seen-by-seen block of Figure 1 before the main training?
#
# <details><summary>Answer</summary>
#
# Very nearly, since the seen classes learn almost all their digits: it is
# `codeword_similarity(result.model.meta_class_sets_.T)`, the picture in [notebook 2](02_meta_classes.ipynb). Only the
# novel rows and columns are news.
#
# </details>
#
# **3.** Run with `settings = {"similarity_weight": 0, "consistency_weight": 0}`. What happens to the bold rows, and to
# the share of their class's digits that novel images have?
#
# <details><summary>Answer</summary>
#
# Nothing then gathers a novel class or pushes it away from the seen ones. Its images scatter over the codes of several
# seen classes, so the share drops. Its codeword can move close to that of the seen class that takes most of them.
#
# </details>
