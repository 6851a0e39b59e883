# %% [markdown]
# # 7. Maps of the embedding
#
# **What do GPQ, k-means and CombEmb learn?**
#
# This follows [notebook 6](06_retrieval.ipynb), which scored the methods, and draws the supplement's Figure 4. It needs
# three models and three maps: about two minutes on two CPU cores, and seconds once they are cached.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of CombEmb; the other methods take those that they share
device = "auto"
n_points = 2000  # the most images on a map
perplexity = 30.0  # roughly, how many neighbours t-SNE tries to keep
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from combemb_lib.cli import Parameters
from combemb_lib.experiments import load_arrays, run
from combemb_lib.lessons import load_single_label, neighbour_labels, tsne_explorer
from combemb_lib.plots import PAGE, plot_tsne, plot_tsne_panels, save_figure, subplots
from combemb_lib.studies import tsne_snapshot
from combemb_lib.widgets import LiveCurves

params = Parameters(globals(), n_points=int, perplexity=float)

# %% [markdown]
# ## Three uses for an unlabelled image
#
# The three methods get the same backbone, images, labels and bits. They differ in what they do with an unlabelled
# image.
#
# | Method | An unlabelled image is... | Told the number of classes? |
# |---|---|---|
# | GPQ (Jang and Cho, CVPR 2020) | drawn towards the prototypes of the seen classes | No |
# | k-means | given its cluster as a label, and trained on like the rest | Yes |
# | CombEmb | drawn towards the images that have nearly its code | No |
#
# GPQ was designed for unlabelled images of the *seen* classes, so this test is outside its purpose. **Stated:** the
# k-means baseline is given the true number of classes. **Reconstructed:** the rest of it.

# %%
data, parts = load_single_label(params.config())
methods = {"GPQ": "gpq", "k-means": "kmeans-labels", "CombEmb": "combemb"}
results = {title: run(params.config().replace(method=method), LiveCurves()) for title, method in methods.items()}

# %% [markdown]
# ## Figure 4
#
# An embedding has too many dimensions to look at. t-SNE places one point $y_i$ in the plane for each image, so that
# neighbours stay neighbours. With $p_{ij}$ high for close pairs in the embedding, it minimises
#
# $$\sum_{i \ne j} p_{ij} \log \frac{p_{ij}}{q_{ij}}, \qquad q_{ij} \propto \frac{1}{1 + \lVert y_i - y_j \rVert^2} .$$
#
# Parting two neighbours costs a lot, and misplacing two strangers costs little. So trust *who is beside whom*, and not
# the size of an island or the distance between two. **Ours:** the maps show the same unlabelled images and start from
# the same seed. They are made by openTSNE, which never sees the classes; those only colour the points.

# %%
count = min(params.n_points, 100) if params.profile == "smoke" else params.n_points
maps = tsne_snapshot(results, count, params.seed, params.perplexity)
save_figure(plot_tsne_panels(maps), params.output_dir / f"figure4_{data.name}")

# %% [markdown]
# Look at the triangles, which are the novel classes. Ask two things of each: is it in one piece, and has it an island
# to itself? GPQ leaves them pressed against seen classes. k-means finds islands, but keeps the mistakes of its one
# clustering. CombEmb finds islands without being told how many, but it can cut a class into pieces, or leave a piece on
# a look-alike. The seen classes (circles) are tidy in all three maps.
#
# ## Check the picture with a number
#
# A map can mislead, so we ask the same question of the embedding itself. Of an image's ten nearest neighbours $N_i$,
# what share are of its own class?
#
# $$\text{purity} = \mathrm{mean}_i \ \frac{1}{10} \sum_{j \in N_i} \big[ \text{class}_j = \text{class}_i \big] .$$

# %%
labels = maps["labels"]
is_novel = np.isin(labels, parts.novel)


def purity(points):
    distances = (points**2).sum(axis=1) - 2 * points @ points.T  # squared, less a constant in each row
    np.fill_diagonal(distances, np.inf)
    return (labels[np.argsort(distances, axis=1)[:, :10]] == labels[:, None]).mean(axis=1)


toy = np.random.default_rng(params.seed).normal(size=(len(labels), 5))  # has no ties to break differently
assert np.array_equal(purity(toy), (neighbour_labels(toy, labels) == labels[:, None]).mean(axis=1))

rows = {}
for title, result in results.items():
    in_embedding = purity(normalize(result.model.transform(data.inputs[maps["rows"]])))
    rows[title] = {
        "seen": in_embedding[~is_novel].mean(),
        "novel": in_embedding[is_novel].mean(),
        "novel, on the map": purity(maps["coordinates"][title])[is_novel].mean(),
        "novel mAP": result.scores["map"],
    }
print(f"Purity and mAP ({data.name}, {params.profile} profile, one run)")
pd.DataFrame(rows).T.round(3)

# %% [markdown]
# On this split k-means, which knows the number of classes, scores a little higher than CombEmb, and both are far above
# GPQ. The two novel purities are close, so the maps are faithful to the neighbourhoods. Purity is kinder than mAP,
# though. A class that is cut into several tight clumps still has pure neighbours, while a search has to find *all* the
# clumps before anything else. To see that, follow the novel class that GPQ keeps least pure through the three maps.

# %%
on_map = purity(maps["coordinates"]["GPQ"])
hardest = min(np.unique(labels[is_novel]), key=lambda label: on_map[labels == label].mean())

figure, axes = subplots(1, len(results), PAGE, 2.45)
for ax, title in zip(axes, results, strict=True):
    plot_tsne(maps, title, highlight=hardest, ax=ax)
figure

# %% [markdown]
# In JupyterLab, pick any method and class. The caption says whose neighbour that class is.

# %%
tsne_explorer(maps)

# %% [markdown]
# ## On CIFAR-10
#
# Figure 4 for photographs, from results that ship with the kit (frozen DINOv2 features, 24 bits, one run).

# %%
cifar = load_arrays("tsne-cifar10-features")
save_figure(plot_tsne_panels(cifar), params.output_dir / "figure4_cifar10_dinov2")

# %% [markdown]
# **Stated:** with a VGG trained on the images, the supplement finds that GPQ lays the novel classes over the nearest
# seen ones, that k-means separates them poorly too, and that CombEmb separates both kinds.
#
# Our features come from a network that already tells these classes apart, so the maps show how much of that each method
# *keeps*. The finding about GPQ holds: dog lies on cat, and automobile against truck. CombEmb moves them off. The
# finding about k-means does not hold here: on such good features, and with the true number of classes, its map is as
# clean as CombEmb's. For the scores over all three splits, see [notebook 6](06_retrieval.ipynb).
#
# ## Takeaways
#
# - The methods agree on the seen classes, and differ in where the novel ones go.
# - t-SNE keeps neighbours. It does not keep distances or sizes.
# - A map suggests a claim, and a score in the embedding itself tests it.
#
# [Notebook 8](08_ablations.ipynb) takes CombEmb's parts away one at a time.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Set `perplexity = 5`. What happens to the islands, and to the table?
#
# <details><summary>Answer</summary>
#
# The islands crumble into many small clumps, since each point holds on to only a few neighbours. Only the column
# measured on the map can change: the models are the same. So the number of islands is no estimate of the number of
# classes.
#
# </details>
#
# **2.** Add `"Inputs": "features"` to `methods`, for a map of the raw pixels. Will its novel purity be low?
#
# <details><summary>Answer</summary>
#
# No, it is high: a numeral's very nearest neighbours are nearly always of its class, even in pixels. Its mAP is much
# lower, since the rest of the class is no nearer than other classes are. What CombEmb adds is that a whole class ends
# up together.
#
# </details>
#
# **3.** Two islands lie at opposite ends of a map. Do those classes share fewer digits than two that lie side by side?
#
# <details><summary>Answer</summary>
#
# Not necessarily. Between separate islands $p_{ij}$ is nearly zero whatever their distance, so t-SNE may put them
# anywhere. Figure 1, in [notebook 5](05_codeword_similarity.ipynb), is the picture for that question.
#
# </details>
