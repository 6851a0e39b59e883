# %% [markdown]
# # 4. Training
#
# **What happens during training, on a GPU or a CPU?**
#
# This follows [notebook 3](03_combinatorial_embedding.ipynb). It takes about a minute on two CPU cores, and seconds
# once its runs are cached. We read a healthy run, break training in two ways, stop and resume it, and look at the
# paper's recipe.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of CombEmb, such as {"learning_rate": 1e-3}
device = "auto"  # auto, cpu, cuda, cuda:1 or mps
short_steps = 200  # length of the three runs that show how training fails
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import tempfile
from contextlib import suppress

import numpy as np
import pandas as pd

from combemb_lib import CombEmb
from combemb_lib.cli import Parameters
from combemb_lib.experiments import load_arrays, preset_settings, run
from combemb_lib.plots import plot_training, save_figure
from combemb_lib.widgets import LiveCurves

params = Parameters(globals(), short_steps=int)

# %% [markdown]
# ## One run
#
# `fit` has two stages. A short one trains the ordinary classifier whose weights give the meta-class sets. The main one
# then repeats a single step: draw a batch, half labelled and half unlabelled; make two views; and move the weights down
# the gradient of
#
# $$L = L_\text{meta} + \alpha L_\text{sim} + \beta L_\text{cons} .$$
#
# **Stated:** the optimiser is AdamW, and its learning rate decays exponentially. **Ours:** it ends at 5% of its start,
# and we keep the last weights. Choosing the best step by the queries' score would leak their labels.
#
# `run` fits and scores a model, and caches both under a hash of the data and settings. In JupyterLab, `LiveCurves`
# draws the curves as they grow. A cached run has nothing to show live: to watch this one, change `seed`.

# %%
result = run(params.config(), callback=LiveCurves())
model = result.model

print("Loaded from the cache." if result.loaded else "Trained just now.")
print(f"mAP of novel queries: {result.scores['map']:.3f} ({result.data.name}, {params.profile} profile, one run)")
save_figure(plot_training(model.history_), params.output_dir / "training_curves")

# %% [markdown]
# The first three panels are the terms of the loss, with their weights. $L_\text{meta}$ falls quickly, as the labelled
# classes are easy. $L_\text{sim}$ levels off far above zero, as it must, and $\beta L_\text{cons}$ approaches $-\beta$.
#
# The last two panels are not trained on, and need no labels, so you can watch them on your own data too:
#
# - **Codes in a batch** should fall as classes gather, and stay well above the number of classes.
# - **The share of pairs above** $\gamma$ should settle near the share of pairs that really are of one class. With $C$
#   classes of equal size, that is about $1/C$.

# %%
last, n_classes = model.history_[-1], len(result.data.class_names)
terms = last["meta"] + last["similarity"] + last["consistency"]

assert np.isclose(terms, last["loss"], atol=1e-3)  # the loop adds the named terms, and nothing else
print(f"At the end: {last['distinct_codes']:.0f} codes in a batch, for {n_classes} classes.")
print(f"Pairs above gamma: {last['positive_share']:.3f}, against 1/C = {1 / n_classes:.3f}.")

# %% [markdown]
# ## Two ways to fail
#
# A falling loss does not show that all is well. We make three short runs: one as before, one with only the labelled
# term, and one with only the consistency term.

# %%
short = params.config(settings={"steps": min(params.short_steps, last["step"])})
variants = {
    "all three terms": {},
    "labels only": {"similarity_weight": 0, "consistency_weight": 0},
    "consistency only": {"meta_weight": 0, "similarity_weight": 0},
}
runs = {name: run(short.replace(settings=changes), LiveCurves()) for name, changes in variants.items()}
save_figure(
    plot_training({name: each.model.history_ for name, each in runs.items()}), params.output_dir / "training_failures"
)

# %%
columns = {"map": "mAP, novel queries", "seen_map": "mAP, seen queries", "distinct_codes": "codes in the database"}
scores = pd.DataFrame([each.scores for each in runs.values()], index=list(runs))
scores.filter(columns).rename(columns=columns).round(3).convert_dtypes()

# %% [markdown]
# **Collapse** is the loud failure. With consistency alone, that term gets lower than in the healthy run. But the codes
# dwindle to a handful, nearly every pair is above $\gamma$, and nothing can be found. The last two panels give it away
# within a few dozen steps.
#
# **Merging** is the quiet one. With labels alone, $L_\text{meta}$ looks better than ever and seen classes are found
# well, yet the novel score is down near that of the ordinary classifier in [notebook 1](01_open_set_problem.ipynb). The
# only hint is a share of pairs well over $1/C$, which means too few groups. This is the method's usual failure,
# whenever $L_\text{meta}$ outweighs the rest.
#
# | You see | It means | Try |
# |---|---|---|
# | Few codes, and most pairs above $\gamma$ | Collapse | A higher `pair_threshold` or a lower `consistency_weight` |
# | The share of pairs settles higher than $1/C$ | Classes are merging | A higher `similarity_weight` |
# | Almost no pairs, and almost a code an image | Nothing has gathered yet | More `steps` |
# | Training stops: the loss is not finite | The weights diverged | A lower `learning_rate` |
#
# To choose between settings without novel labels, hide some *seen* classes and score those:
# `combemb_lib.experiments.choose_settings` does it.
#
# ## Stop and resume
#
# Given a `checkpoint_dir`, `fit` saves the weights, the optimiser and the random state every few seconds, and the same
# call carries on from there. `run` always does this, so after an interrupt or a dead kernel you just run the cell
# again. Here a callback presses "interrupt" for us, halfway through a tiny run on the CPU.

# %%
data, parts = params.config().load()
few = np.random.default_rng(params.seed).permutation(len(parts.train))[:500]
X, y = data.inputs[parts.train[few]], parts.training_labels(data.labels)[few]
tiny = CombEmb(bits=params.bits, steps=20, batch_size=32, meta_classes="random", device="cpu", random_state=params.seed)


def interrupt(progress):
    if progress.step == 10:
        raise KeyboardInterrupt


taken = []
with tempfile.TemporaryDirectory() as folder:
    with suppress(KeyboardInterrupt):
        tiny.fit(X, y, callback=interrupt, checkpoint_dir=folder)
    resumed = tiny.fit(X, y, callback=lambda progress: taken.append(progress.step), checkpoint_dir=folder).transform(X)

assert np.array_equal(resumed, tiny.fit(X, y).transform(X))
print(f"The second call took steps {taken[0]} to {taken[-1]}, and ended with the same model as an unbroken run.")

# %% [markdown]
# On a CPU the match is exact. On a GPU, sums can be taken in another order, so two runs agree closely but not bit for
# bit.
#
# ## Devices
#
# `device="auto"` takes a CUDA GPU if there is one, then Apple's MPS, then the CPU. The loop is the same on all three.
#
# | | What the loop does | To turn it off |
# |---|---|---|
# | Data | Keeps uint8 images on the device if they fit, and streams them if not | |
# | Views | Augments the whole batch at once, on the device, with no loader processes | `augment="none"` |
# | Precision | On recent CUDA GPUs, runs the backbone in bfloat16; heads and losses stay in float32 | `amp=False` |
# | Long CUDA runs | Compiles the step and replays it as a graph | `accelerate=False` |
#
# The device is no part of a run's key, so a model trained on a GPU is found and used by a laptop that has its cache.

# %%
print("This run was trained on:", result.record["hardware"])

# %% [markdown]
# ## The paper's recipe
#
# The defaults are **ours**, made for schedules of a minute. The paper's settings are *presets*, one for each benchmark.
# **Stated:** every value in their columns, except `similarity_scale`, which is our reading of Eq. 6 (`None` means
# $\kappa = M$). `prototype_rate` multiplies the learning rate of the prototypes. By default $\gamma$ rises with the
# number of seen classes, so `pair_threshold` is `None`; a fitted model has its value in `pair_threshold_`.

# %%
benchmarks = "paper-cifar10", "paper-cifar100", "paper-nus-wide", "paper-cub"
papers = {name: preset_settings(name, CombEmb, "retrieval", on_images=True) for name in benchmarks}
defaults = {name: getattr(CombEmb(), name) for name in papers["paper-cifar10"]}
pd.DataFrame({"default": defaults, **papers}, dtype=object).drop("meta_weight").map(str)

# %% [markdown]
# The full recipe downloads CIFAR-10 and ImageNet weights, and needs a GPU:
#
# ```bash
# papermill 04_training.ipynb cifar10.ipynb -p dataset cifar10 -p profile paper
# ```
#
# A preset applies to any data, and `settings` overrides it. For example,
# `-p dataset mine.npz -p preset paper-cifar10 -y "settings: {epochs: 5}"`. The [results page](../docs/results.md) says
# which of the paper's numbers we have reproduced.
#
# ## On CIFAR-10
#
# The curves of a run with the defaults on photographs (frozen DINOv2 features, 24 bits), from results that ship with
# the kit.

# %%
cifar = load_arrays("codewords-cifar10-features")
print(f"mAP of novel queries: {cifar['map']:.3f} (one run)")
save_figure(plot_training(cifar["history"]), params.output_dir / "training_curves_cifar10")

# %% [markdown]
# The shapes are those of the first run above, and with ten classes the share of pairs again settles near 0.1.
#
# ## Takeaways
#
# - Judge a run by its codes and its pairs as well as its loss.
# - Collapse is easy to see. Merging is not, and it is the more common.
# - Runs are cached and resumable, so stopping a notebook loses a few seconds at most.
#
# [Notebook 5](05_codeword_similarity.ipynb) looks at the codes that training found.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** Add `"low gamma": {"pair_threshold": 0.3}` to `variants`. Which panel shows the trouble first?
#
# <details><summary>Answer</summary>
#
# The share of pairs: it starts near 1 and stays several times too high. $L_\text{sim}$ then pulls different classes
# together, so it barely falls, and even the seen classes' score drops.
#
# </details>
#
# **2.** With every pair a positive, what is the least that $\alpha L_\text{sim}$ can be for a batch of 256? Check with
# `{"pair_threshold": 0}`.
#
# <details><summary>Answer</summary>
#
# The best softmax is then the uniform one, which gives $\alpha \log 256$, or 11.1 at $\alpha = 2$. A curve that sits at
# $\alpha \log B$ means that the term can tell no images apart.
#
# </details>
#
# **3.** In the resuming cell, call `tiny.set_params(learning_rate=1e-3)` between the two fits. At which step does the
# second one start?
#
# <details><summary>Answer</summary>
#
# At step 1. A checkpoint is named by a hash of the data and the settings, so a changed run never continues an old one.
#
# </details>
