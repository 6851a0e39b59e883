# %% [markdown]
# # 7. Maps of the embedding
#
# **What do GPQ, k-means and CombEmb learn?**
#
# This follows [notebook 6](06_retrieval.ipynb), which scored the methods, and draws the supplement's Figure 4. It needs
# three models and three maps: about a minute on two CPU cores, and seconds once they are cached.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
methods = ["gpq", "kmeans-labels", "combemb"]  # a map each: names, published rows' labels or your own as module.Class
split = 0  # reported (0, 1 or 2) or seeded (3 and up), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, and another method's under its name: {"steps": 300, "gpq": {"steps": 1000}}
device = "auto"
n_points = 2000  # the most images on a map
perplexity = 30.0  # roughly, how many neighbours t-SNE tries to keep
highlight = ["auto"]  # the names of a few classes to follow through the maps; auto takes the least pure
published = ["auto"]  # our results to redraw: all, none or names; auto is all beside the groceries, else none
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import pandas as pd
from IPython.display import display
from sklearn.preprocessing import normalize

from combemb_lib.cli import Parameters
from combemb_lib.experiments import run
from combemb_lib.lessons import load_single_label, neighbour_labels, tsne_explorer
from combemb_lib.plots import plot_tsne_panels, save_figure
from combemb_lib.studies import published_snapshots, study, tsne_snapshot, wanted_sources
from combemb_lib.widgets import LiveCurves

params = Parameters(globals(), methods=list, n_points=int, perplexity=float, highlight=list, published=list[str])

# %% [markdown]
# ## Three uses for an unlabelled image
#
# The supplement's three methods get the same backbone, images, labels and bits. They differ in what they do with an
# unlabelled image.
#
# | Method | An unlabelled image is... | Told the number of classes? |
# |---|---|---|
# | GPQ (Jang and Cho, CVPR 2020) | drawn towards the prototypes of the seen classes | No |
# | k-means labels | given its cluster as a label, and trained on like the rest | Yes |
# | CombEmb | drawn towards the images that have nearly its code | No |
#
# GPQ was designed for unlabelled images of the *seen* classes, so this test is outside its purpose. **Stated:** the
# k-means baseline is given the true number of classes. **Reconstructed:** the rest of it.

# %%
data, parts = load_single_label(params.config())
results = {each.label: run(each, LiveCurves()) for each in study(params.config(), params.methods)}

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
size = min(params.n_points, 100) if params.profile == "smoke" else params.n_points
maps = tsne_snapshot(results, size, params.seed, params.perplexity)
save_figure(plot_tsne_panels(maps), params.output_dir / f"figure4_{data.name}")

# %% [markdown]
# Look at the triangles, which are the novel classes. Ask two things of each: is it in one piece, and has it an island
# to itself? Each method has its own way to fail. GPQ can press a novel class against a seen one, k-means keeps the
# mistakes of its one clustering, and CombEmb can cut a class into pieces or leave it on a look-alike.
#
# ## Check the picture with a number
#
# A map can mislead, so we ask the same question of the embedding itself. Of an image's ten nearest neighbours $N_i$,
# what share are of its own class?
#
# $$\text{purity} = \mathrm{mean}_i \ \frac{1}{10} \sum_{j \in N_i} \big[ \text{class}_j = \text{class}_i \big] .$$


# %%
def purity(points, labels):
    """(N,) each point's share."""
    return (neighbour_labels(points, labels) == labels[:, None]).mean(axis=1)


truth = maps["labels"]
is_novel, summary = np.isin(truth, parts.novel), {}
for title, result in results.items():
    in_embedding = purity(normalize(result.model.transform(data.inputs[maps["rows"]])), truth)
    summary[title] = {
        "seen purity": in_embedding[~is_novel].mean(),
        "novel purity": in_embedding[is_novel].mean(),
        "novel purity on the map": purity(maps["coordinates"][title], truth)[is_novel].mean(),
        "novel mAP": result.scores["map"],
    }
print(maps["note"])
pd.DataFrame(summary).T.round(3)

# %% [markdown]
# Where the two novel purities are close, the map is faithful to the neighbourhoods. Purity and mAP ask different
# things, though. A class that is cut into several tight clumps still has pure neighbours, while a search has to find
# *all* the clumps before anything else. To see how classes fail, follow the least pure novel ones through the maps.

# %%
on_maps = np.mean([purity(points, truth) for points in maps["coordinates"].values()], axis=0)
least_pure = pd.Series(on_maps[is_novel]).groupby(truth[is_novel]).mean().nsmallest(3).index
followed = [data.class_names[label] for label in least_pure] if params.highlight == ["auto"] else params.highlight
save_figure(plot_tsne_panels(maps, highlight=followed), params.output_dir / f"figure4_highlight_{data.name}")

# %% [markdown]
# In JupyterLab, pick any method and class. The caption says whose neighbour that class is.

# %%
tsne_explorer(maps)

# %% [markdown]
# ## On the benchmarks
#
# **Stated:** with a VGG trained on CIFAR-10, the supplement finds that GPQ lays the novel classes over the nearest seen
# ones, that k-means separates them poorly too, and that CombEmb separates both kinds. Hold that against our runs, which
# ship with the kit. Each is named for its data and preset ([docs/results.md](../docs/results.md)). Frozen features come
# from a network that already tells many classes apart, so their maps show how much of that each method *keeps*.

# %%
for source, snapshot in published_snapshots("tsne", wanted_sources(params.published, params.dataset)).items():
    is_new = np.isin(snapshot["labels"], snapshot["novel"])
    found = {title: purity(xy, snapshot["labels"])[is_new].mean() for title, xy in snapshot["coordinates"].items()}
    print(f"{snapshot['title']}. Novel purity:", ", ".join(f"{title} {share:.2f}" for title, share in found.items()))
    display(save_figure(plot_tsne_panels(snapshot), params.output_dir / f"figure4_published_{source}"))

# %% [markdown]
# ## Takeaways
#
# - The methods differ in what they do with unlabelled images, so look at where the novel classes go.
# - t-SNE keeps neighbours. It does not keep distances or sizes.
# - A map suggests a claim, and a score in the embedding itself tests it.
#
# [Notebook 8](08_ablations.ipynb) takes CombEmb's parts away one at a time.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** What does a perplexity of 3 do to the islands, and to the model's mAP?
#
# <details><summary>Answer</summary>
#
# ```python
# plot_tsne_panels(tsne_snapshot({"CombEmb": run(params.config())}, size, perplexity=3))
# ```
#
# The islands crumble into small clumps, since each point holds on to only a few neighbours. The model, and so its mAP,
# is the same. The number of islands is no estimate of the number of classes.
#
# </details>
#
# **2.** Will the novel purity of the inputs themselves, before any training, be low?
#
# <details><summary>Answer</summary>
#
# ```python
# raw = run(params.config().replace(method="features"))
# shares = purity(normalize(raw.model.transform(data.inputs[maps["rows"]])), truth)
# print(f"novel purity {shares[is_novel].mean():.2f}, novel mAP {raw.scores['map']:.2f}")
# ```
#
# No. On good features an image's very nearest neighbours are mostly of its class already. What a method has to add is
# that the *whole* class ends up together, in a few bytes.
#
# </details>
#
# **3.** Two islands lie at opposite ends of a map. Do those classes share fewer subcodes than two that lie side by
# side?
#
# <details><summary>Answer</summary>
#
# Not necessarily. Between separate islands $p_{ij}$ is nearly zero whatever their distance, so t-SNE may put them
# anywhere. Figure 1, in [notebook 5](05_codeword_similarity.ipynb), is the picture for that question.
#
# </details>
