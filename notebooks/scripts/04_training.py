# %% [markdown]
# # 4. Training
#
# **What does the training loop do, and how can you tell when it goes wrong?**
#
# You write the loop, show that it takes the library's very step, and break it in two ways. This follows
# [notebook 3](03_combinatorial_embedding.ipynb), and takes under a minute on a CPU. To train on pixels rather than on
# features, set `dataset = "digits"`.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of the library's CombEmb, such as {"learning_rate": 1e-3}
device = "auto"  # for the library's runs: auto, cpu, cuda, cuda:1 or mps
short_steps = 200  # length of the runs of your own loop
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import pandas as pd
import torch
from torch import nn

from combemb_lib import CombEmb, losses
from combemb_lib.cli import Parameters
from combemb_lib.combemb import CombinatorialHead
from combemb_lib.experiments import preset_settings, run
from combemb_lib.lessons import Workbench, check, record_library
from combemb_lib.plots import plot_training, save_figure
from combemb_lib.studies import published_snapshots
from combemb_lib.widgets import LiveCurves

params = Parameters(globals(), short_steps=int)

# %% [markdown]
# ## The network and its loss
#
# Your head and losses matched the library's, so we now import those. The one new part is the *backbone*, which comes
# before the head. **Stated:** for images it is a whole convolutional network. **Ours:** for features, one hidden layer.
#
# Besides the three terms, we note two signs of health. They need no labels, so you can watch them on any data.


# %%
def make_network(width, M, K, D=12):
    backbone = nn.Sequential(nn.Linear(width, 512), nn.GELU())
    predictor = nn.Sequential(nn.Linear(M * D, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, M * D))
    return nn.ModuleDict({"backbone": backbone, "head": CombinatorialHead(512, M, K, D), "predictor": predictor})


def loss_terms(network, batch, sets, meta_weight=1, alpha=2, beta=12.5, gamma=0.95):
    (z, s, pi), (_, _, other_pi) = (network.head(network.backbone(view), 20) for view in batch.views)
    L, K = batch.n_labelled, s.shape[2]
    positives = losses.pseudo_positives(pi, L, gamma)
    terms = {
        "meta": meta_weight * losses.meta_loss(s[:L], losses.meta_targets(batch.labels, sets, K), 0.15),
        "similarity": alpha * losses.similarity_loss(z[L:], pi, positives, 4),
        "consistency": beta * losses.consistency_loss(network.predictor(pi), other_pi),
    }
    signs = {"distinct_codes": losses.distinct_codes(s), "positive_share": positives.float().mean()}
    return terms, signs


# %% [markdown]
# ## The loop
#
# **Stated:** the optimiser is AdamW, its learning rate decays exponentially, and the prototypes learn faster than the
# rest. **Ours:** ten times as fast, and the rate ends at 5% of its start. We keep the last weights, since choosing the
# best step by the queries' score would leak their labels.


# %%
def train(network, batches, sets, steps, **weights):
    prototypes = network.head.raw_prototypes
    others = [each for each in network.parameters() if each is not prototypes]
    optimiser = torch.optim.AdamW([{"params": others, "lr": 2e-3}, {"params": [prototypes], "lr": 2e-2}])
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.05 ** (1 / steps))
    history = []
    for step, batch in enumerate(batches, start=1):
        terms, signs = loss_terms(network, batch, sets, **weights)
        loss = sum(terms.values())  # Key: Eq. 8; the terms have their weights already
        optimiser.zero_grad()  # Key: forget the last step's gradients
        loss.backward()  # Key: find the new ones
        optimiser.step()  # Key: move the weights
        schedule.step()  # Key: lower the learning rate
        history.append({"step": step} | {name: value.item() for name, value in (terms | signs).items()})
    return history


check(train)

# %% [markdown]
# Is that really all that `CombEmb.fit` does? We let the library take one step on our data, and record its starting
# weights and its batch. Your loop gets the same two, and must end in the same place. The library is given the
# constants that are written above, a fixed $\gamma$ among them.

# %%
bench = Workbench(params.config())
library = record_library(bench.labelled, bench.y, bench.unlabelled, steps=1, bits=params.bits, n_meta_classes=bench.K)

network = library.untrained()
train(network, library.batches, library.sets, steps=1)

gap = library.gap(network, steps=1)
assert gap < 0.001, "Your step is not the library's. Has a constant in loss_terms changed?"
print(f"The two networks differ by {gap:.4%} of the distance that the step moved them.")

# %% [markdown]
# ## A healthy run
#
# Now from an untrained start, with your network and your loop.


# %%
def experiment(**weights):
    """The history and the scores of a new network."""
    bench = Workbench(params.config())
    steps = bench.steps(params.short_steps)
    torch.manual_seed(params.seed)
    network = make_network(bench.width, bench.M, bench.K)
    history = train(network, bench.batches(steps), bench.sets, steps, **weights)
    return history, bench.score(lambda x: network.head(network.backbone(x), 20)[1])


history, scores = experiment()
print(pd.Series(scores).round(2).to_string())
save_figure(plot_training(history), params.output_dir / "training_curves")

# %% [markdown]
# The first three panels are the terms, with their weights. $L_\text{sim}$ cannot reach zero: with $n$ positives sharing
# one softmax, its least is $\log n$. The least of $\beta L_\text{cons}$ is $-\beta$. The last two are the signs:
#
# - **Codes in a batch** should fall as classes gather, but not below the number of classes.
# - **The share of pairs above** $\gamma$ should settle near the share of pairs that really are of one class, or a
#   little under it. With $C$ classes of equal size, that is about $1/C$.
#
# ## Two ways to fail
#
# A falling loss does not show that all is well. We train once with only the labelled term, and once with a threshold
# $\gamma$ that is far too low. A term that is switched off is drawn at zero.

# %%
variants = {
    "all three terms": {},
    "labels only": {"alpha": 0, "beta": 0},
    "gamma too low": {"gamma": 0.2},
}
runs = {name: experiment(**weights) for name, weights in variants.items()}

histories = {name: history for name, (history, _) in runs.items()}
save_figure(plot_training(histories), params.output_dir / "training_failures")

# %%
pd.DataFrame([scores for _, scores in runs.values()], index=list(runs)).round(2)

# %% [markdown]
# **Collapse** is the loud failure. With a low $\gamma$, wrong pairs are pulled together, which makes more wrong pairs.
# The last panel gives it away: the share of pairs is far above $1/C$. The codes need not all become one, since the
# labels resist, but $L_\text{sim}$ no longer tells classes apart.
#
# **Merging** is the quiet one. With labels alone the curves can look fine and seen classes are found, while novel
# classes take the codes of seen ones. Only the novel score shows it plainly, and your own data will not give you
# one. So hide some *seen* classes and score those, with `choose_settings` ([notebook 11](11_beyond_the_paper.ipynb)).
#
# | You see | It means | Try, in the library's words |
# |---|---|---|
# | Most pairs above $\gamma$, or few codes | Collapse | A higher `pair_threshold` or a lower `consistency_weight` |
# | The share of pairs settles higher than $1/C$ | Classes are merging | A higher `similarity_weight` |
# | Almost no pairs, and almost a code an image | Nothing has gathered yet | More `steps` |
# | Training stops: the loss is not finite | The weights diverged | A lower `learning_rate` |
#
# ## What the library adds
#
# You have now built all of CombEmb. The library adds little:
#
# | | What it does | Setting |
# |---|---|---|
# | $\gamma$ | Sets it for each batch, from the labelled pairs (`losses.adaptive_threshold`) | `pair_threshold` |
# | Devices | Takes a CUDA GPU if there is one, then Apple's MPS, then the CPU | `device` |
# | Images | Keeps them on the device if they fit, and makes their views there | `augment` |
# | Speed on CUDA | Runs the backbone in bfloat16, and compiles the step of a long run | `amp`, `accelerate` |
# | Checkpoints | Saves as it goes, so that the same call resumes a stopped fit | `fit(..., checkpoint_dir=)` |
#
# `run` fits with checkpoints, scores, and caches the result under a hash of the data, the settings and the code. In
# JupyterLab, `LiveCurves` draws the curves as they grow. Try it: change `seed`, interrupt this cell, and run it again.

# %%
result = run(params.config(), callback=LiveCurves())
print("Loaded from the cache." if result.loaded else "Trained just now.")
print("Hardware:", result.record["hardware"])
print(f"mAP, novel queries: {result.scores['map']:.2f} ({params.profile} profile, one run)")

# %% [markdown]
# ## The paper's recipe
#
# The defaults are **ours**, made for short schedules. The paper's settings are *presets*, one for each benchmark.
# **Stated:** every value in their columns, except `similarity_scale`, which is our reading of Eq. 6 (`None` means
# $\kappa = M$). The other defaults of `None` are set from the data, or give way to `steps`.

# %%
benchmarks = "paper-cifar10", "paper-cifar100", "paper-nus-wide", "paper-cub"
papers = {name: preset_settings(name, CombEmb, "retrieval", on_images=True) for name in benchmarks}
defaults = {name: getattr(CombEmb(), name) for name in papers["paper-cifar10"]}
pd.DataFrame({"default": defaults, **papers}, dtype=object).map(str)

# %% [markdown]
# The full recipe downloads CIFAR-10 and ImageNet weights, and needs a GPU. The [results page](../docs/results.md) says
# which of the paper's numbers we have reproduced.
#
# ```bash
# combemb run 04 -p dataset cifar10 -p profile paper
# ```
#
# For comparison with your curves, here are those of a run that ships with the kit: CIFAR-10 at 24 bits, under a frozen
# network. With ten classes, $1/C$ is 0.1.

# %%
(cifar,) = published_snapshots("codewords", ["cifar10-frozen-resnet18"]).values()
print(f"{cifar['title']}: mAP {cifar['map']:.2f} on novel queries (one run)")
save_figure(plot_training(cifar["history"]), params.output_dir / "training_curves_cifar10")

# %% [markdown]
# ## Takeaways
#
# - Training is one plain loop over one sum of three terms.
# - Judge a run by its codes and its pairs as well as its loss.
# - Collapse is easy to see. Merging is not.
#
# [Notebook 5](05_codeword_similarity.ipynb) looks at the codes that training found.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** With $\gamma = -1$, every pair is a positive. What is the least that $\alpha L_\text{sim}$ can then be, for a
# batch of 128? Does the run get there?
#
# <details><summary>Answer</summary>
#
# The best softmax is the uniform one, which gives $\alpha \log 128 = 9.7$, and the run stays close to that. A curve
# that sits at $\alpha \log B$ means that the term can tell no images apart.
#
# ```python
# history, scores = experiment(gamma=-1)
# print(f"{history[-1]['similarity']:.1f}")
# ```
#
# </details>
#
# **2.** With $\gamma = 2$, an image's only positive is itself. Will there be more codes than before, or fewer?
#
# <details><summary>Answer</summary>
#
# More. The loss now pushes every other image away, classmates included, so a class spreads over many codes. Neighbours
# still get similar codes, so search need not suffer: a wrong pair does more harm than a missed one.
#
# ```python
# print(runs["all three terms"][1], experiment(gamma=2)[1], sep="\n")
# ```
#
# </details>
#
# **3.** A fit is interrupted after step 10, and the same call is made again. Where does it start? And if you had
# changed the learning rate in between?
#
# <details><summary>Answer</summary>
#
# At step 11. A checkpoint is named by a hash of the data and the settings, so a changed run would start at step 1.
#
# ```python
# import tempfile
#
# data, parts = params.config().load()
# X, y = data.inputs[parts.train], parts.training_labels(data.labels)
# folder = tempfile.TemporaryDirectory()
#
#
# def interrupt(progress):
#     taken.append(progress.step)
#     if progress.step % 10 == 0:
#         raise KeyboardInterrupt
#
#
# for learning_rate in 2e-3, 2e-3, 1e-3:
#     taken, model = [], CombEmb(steps=40, meta_classes="random", learning_rate=learning_rate)
#     try:
#         model.fit(X, y, callback=interrupt, checkpoint_dir=folder.name)
#     except KeyboardInterrupt:
#         print(f"Learning rate {learning_rate}: steps {taken[0]} to {taken[-1]}")
# ```
#
# </details>
