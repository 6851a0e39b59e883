# %% [markdown]
# # 3. The combinatorial embedding
#
# **What are the embedding, the code and the three losses?**
#
# This follows [notebook 2](02_meta_classes.ipynb), and assumes softmax, cross-entropy and a little PyTorch. It takes
# seconds on a CPU if that notebook's model is cached, and under a minute on two cores if not.
#
# We take a trained model apart. It has our default settings, which differ from the paper's stated ones
# ([notebook 4](04_training.ipynb) lists both). Each equation is written out in a few lines and checked against the
# library. **Reconstructed:** all the equations here. The supplement gives their numbers, their roles and their
# constants, but not their formulas ([more on that](../docs/method.md)).

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of CombEmb, such as {"pair_threshold": 0.9}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import copy

import numpy as np
import torch
from torch.nn.functional import cross_entropy, normalize
from torch.testing import assert_close

from combemb_lib import losses
from combemb_lib.cli import Parameters
from combemb_lib.experiments import load_arrays, run
from combemb_lib.lessons import (
    augmented,
    load_single_label,
    pair_explorer,
    pair_quality,
    plot_meta_loss,
    plot_pairs,
    plot_scores,
    plot_similarity_loss,
    plot_soft_assignment,
)
from combemb_lib.plots import plot_codewords, plot_contact_sheet, save_figure
from combemb_lib.widgets import LiveCurves

params = Parameters(globals())  # params.bits is `bits` as it is now, checked

# %% [markdown]
# ## One batch
#
# **Stated:** a batch is half labelled and half unlabelled. We draw one, labelled rows first. The true classes of its
# second half serve only to mark our pictures.

# %%
data, parts = load_single_label(params.config())
model = run(params.config(), LiveCurves()).model

random = np.random.default_rng(params.seed)
checkable = parts.unlabelled[data.labels[parts.unlabelled] >= 0]
labelled, unlabelled = random.permutation(parts.labelled)[:128], random.permutation(checkable)[:128]
rows, L = np.r_[labelled, unlabelled], len(labelled)
batch, truth = data.inputs[rows], data.labels[rows]
is_novel = np.isin(truth, parts.novel)
print(f"{L} labelled and {len(unlabelled)} unlabelled images, {is_novel.sum()} of them from novel classes")

# %% [markdown]
# ## Pieces, prototypes and the code
#
# The network turns an image into $M$ *pieces* $z_1, \dots, z_M$, one for each meta-class set. Set $m$ has a learned
# *prototype* $t_{mk}$ for each of its $K$ meta-classes. Pieces and prototypes have unit length. A piece is scored
# against its own set's prototypes, and the winners make the code:
#
# $$s_{mk} = \langle z_m, t_{mk} \rangle, \qquad c_m = \arg\max_k s_{mk} .$$

# %%
z = torch.tensor(model.pieces(batch))  # (B, M, D)
t = torch.tensor(model.prototypes_)  # (M, K, D)
s = torch.einsum("bmd,mkd->bmk", z, t)
code = s.argmax(dim=2)

assert_close(s, torch.tensor(model.score_tables(batch)), atol=1e-4, rtol=0)
shown = [0, is_novel.argmax()]
plot_scores(s[shown].numpy(), [f"{'novel' if is_novel[i] else 'seen'}: {data.class_names[truth[i]]}" for i in shown])

# %% [markdown]
# Each column is one coarse classifier, and the dot is its answer. The novel image gets a code like any other. Since the
# columns answer separately, that code need not be any seen class's codeword.
#
# **Search** stores only the code $c$ of each database image. The query keeps its whole table of scores, and adds up the
# entries that a stored code points to. As only one side is rounded, this is called *asymmetric* search:
#
# $$\text{score}(\text{query}, c) = \sum_{m=1}^{M} s_{m, c_m} .$$

# %%
M = len(t)
query = s[shown[1]]
by_hand = query[torch.arange(M), code].sum(dim=1)  # the batch plays the database

index = model.build_index(batch)
assert_close(by_hand, torch.tensor(index.scores(batch[shown[1:]])[0]), atol=1e-3, rtol=0)
index

# %% [markdown]
# ## The combinatorial embedding
#
# An argmax has no gradient, so training uses a soft version of the code. Each piece is replaced by a weighted mean of
# its prototypes, and the $M$ means are laid side by side:
#
# $$\pi(z) = \Big[\ \sum_k \mathrm{softmax}_k(\lambda s_{mk}) t_{mk} \ \Big]_{m=1}^{M} .$$
#
# **Stated:** $\lambda = 20$. To see what it does, take one set in two dimensions, with pieces all round the circle.


# %%
def embed(z, t, sharpness):
    s = torch.einsum("bmd,mkd->bmk", z, t)
    return torch.einsum("bmk,mkd->bmd", (sharpness * s).softmax(dim=2), t).flatten(1)


def on_circle(turns):
    return torch.stack([torch.cos(2 * torch.pi * turns), torch.sin(2 * torch.pi * turns)], dim=-1)


pi = embed(z, t, model.sharpness)  # (B, M * D)
assert_close(pi, losses.combinatorial_embedding(s, t, model.sharpness))

toy_z, toy_t = on_circle(torch.arange(48) / 48), on_circle(torch.tensor([0.05, 0.3, 0.52, 0.8]))
moved = {sharpness: embed(toy_z[:, None], toy_t[None], sharpness) for sharpness in (1, 5, 20)}
save_figure(plot_soft_assignment(toy_z, toy_t, moved), params.output_dir / "embedding_soft_assignment")

# %% [markdown]
# A line joins each piece to its $\pi$. At $\lambda = 20$ nearly every piece snaps to its nearest prototype, and only
# those near a border hesitate. So $\pi$ is almost the code, written as a vector: it forgets the details of $z$ and
# keeps the answers.
#
# ## Loss 1: answer the coarse questions
#
# A labelled image of class $y$ should get meta-class $g_m(y)$ in every set. This is $M$ ordinary classifications (Eq.
# 4):
#
# $$L_\text{meta} = -\frac1M \sum_{m=1}^{M} \log \mathrm{softmax}_k\big(s_{mk} / \tau\big)\Big|_{k = g_m(y)} .$$

# %%
sets = torch.tensor(model.meta_class_sets_)  # (M, S)
y = torch.tensor(np.searchsorted(model.classes_, truth[:L]))  # positions among the seen classes
wanted = sets.T[y]  # (L, M): each image's codeword
meta = cross_entropy(s[:L].transpose(1, 2) / model.temperature, wanted)

assert_close(meta, losses.meta_loss(s[:L], losses.meta_targets(y, sets, t.shape[1]), model.temperature))
print(f"L_meta is {meta:.3f}, and {(code[:L] == wanted).float().mean():.1%} of the labelled digits are right.")

turned = torch.linspace(0, 0.2, 60)  # the toy piece, turning away from the first prototype
toy_s = on_circle(0.05 + turned) @ toy_t.T
plot_meta_loss(360 * turned, {tau: -(toy_s / tau).log_softmax(dim=1)[:, 0] for tau in (0.04, 0.2, 1)})

# %% [markdown]
# The curves show the loss of the toy set as a piece turns away from its prototype. With a small $\tau$ the loss lets go
# as soon as the answer is right. With a larger one it keeps pulling the piece in. **Stated:** $\tau$ is 0.2 for
# CIFAR-10, 0.1 for CIFAR-100 and 0.04 elsewhere.
#
# ## Loss 2: pull together what already agrees
#
# $L_\text{meta}$ never sees a novel image. For those we have no labels, but we can guess *pairs*: two images that
# answer almost every question alike are probably of one class, whatever it is. The *pseudo-positives* of an unlabelled
# image $i$ are the images of the batch whose $\pi$ is close to its own, itself included (Eq. 5):
#
# $$P_i = \lbrace j : \cos(\pi_i, \pi_j) \ge \gamma \rbrace .$$

# %%
gamma = model.pair_threshold_
similarity = normalize(pi) @ normalize(pi).T
positives = (similarity >= gamma) | torch.eye(len(rows), dtype=torch.bool)
positives = positives[L:]  # only unlabelled images look for partners

assert (positives != losses.pseudo_positives(pi, L, gamma)).float().mean() < 1e-3  # rounding can flip a pair at gamma
(precision,), (recall,) = pair_quality(similarity.numpy(), truth, [gamma])
print(
    f"At gamma {gamma}, {precision:.0%} of the chosen pairs are right, and {recall:.0%} of the true pairs are chosen."
)
save_figure(plot_pairs(similarity.numpy(), truth, is_novel, gamma), params.output_dir / "embedding_pairs")

# %% [markdown]
# A perfect guess would fill the blocks on the diagonal. Look at the lower right corner: those blocks are the novel
# classes, found with no labels. Marks off the diagonal are images that the model has joined to a look-alike class. A
# low $\gamma$ makes more of these, and training then reinforces them. A high one misses true pairs, so a class can stay
# in several pieces. **Stated:** $\gamma$ is 0.85 for CIFAR-10 and 0.95 elsewhere.
#
# In JupyterLab, move $\gamma$. The menu picks pairs by the cosine of $z$ instead, a variant in the supplement's Table
# 1.

# %%
plain = normalize(z.flatten(1))
pair_explorer({"π": similarity.numpy(), "z": (plain @ plain.T).numpy()}, truth, is_novel, gamma)

# %% [markdown]
# The loss then asks the image's *unrounded* vector $z_i$ to pick out the $\pi$ of its positives from the whole batch
# (Eq. 6):
#
# $$L_\text{sim} = -\frac{1}{|P_i|} \sum_{j \in P_i}
# \log \frac{\exp\big(\kappa \cos(z_i, \pi_j)\big)}{\sum_l \exp\big(\kappa \cos(z_i, \pi_l)\big)} .$$

# %%
kappa = M if model.similarity_scale is None else model.similarity_scale
log_p = (kappa * plain[L:] @ normalize(pi).T).log_softmax(dim=1)
sim = -((log_p * positives).sum(dim=1) / positives.sum(dim=1)).mean()

assert_close(sim, losses.similarity_loss(z[L:].flatten(1), pi, positives, kappa))
print(f"L_sim is {sim:.3f}. A blind guess would give log {len(rows)} = {np.log(len(rows)):.3f}.")
anchor = shown[1] - L  # the novel image from above
plot_similarity_loss(log_p[anchor].exp().numpy(), positives[anchor].numpy())

# %% [markdown]
# For our novel image, the loss would be least if the softmax reached the dashed line on the positives and were zero
# elsewhere. The numerator pulls a class together. The denominator pushes all other images away, and that is what drives
# a novel class out of a seen class's region.
#
# ## Loss 3: the same image, the same answers
#
# One pair is certain without any label: two random views of one image. A small network $h$ predicts the second view's
# embedding from the first's, and no gradient flows through the second (Eq. 7):
#
# $$L_\text{cons} = -\cos\big(h(\pi(z)),\ \text{stopgrad } \pi(z')\big) .$$
#
# **Stated:** $h$ is SimSiam's head, and the views are random crops and flips. **Ours:** a mirrored numeral is no
# numeral, so greyscale images are slightly turned and stretched instead. Feature vectors lose a fifth of their
# coordinates.

# %%
views = augmented(batch, params.seed), augmented(batch, params.seed + 1)
pi_1, pi_2 = (embed(torch.tensor(model.pieces(view)), t, model.sharpness) for view in views)
h = copy.deepcopy(model.network_["predictor"]).cpu().requires_grad_(False)
cons = -torch.cosine_similarity(h(pi_1), pi_2.detach()).mean()

assert_close(cons, losses.consistency_loss(h(pi_1), pi_2))
print(f"L_cons is {cons:.3f}; the least it can be is -1.")
sheet = np.concatenate([np.asarray(batch[:12]), views[0][:12], views[1][:12]])
plot_contact_sheet(sheet, np.arange(len(sheet)).reshape(3, -1), ["image", "view 1", "view 2"], width=5)

# %% [markdown]
# The views tell the model which changes do not matter. On its own this loss has a cheap solution, which is to give
# every image the same code. [Notebook 4](04_training.ipynb) shows that happening.
#
# ## All together
#
# $$L = L_\text{meta} + \alpha L_\text{sim} + \beta L_\text{cons} \qquad \text{(Eq. 8)}$$
#
# **Stated:** $\alpha = 0.16$ and $\beta = 12.5$, for 200 epochs. **Reconstructed:** $\kappa = M$ goes with them.
# **Ours:** the defaults give $L_\text{sim}$ more weight, which short schedules need. The paper's values are a preset.

# %%
alpha, beta = model.similarity_weight, model.consistency_weight
print(f"This model has alpha {alpha}, beta {beta} and kappa {kappa}.")
print(f"L = {meta:.2f} + {alpha} * {sim:.2f} + {beta} * {cons:.2f} = {meta + alpha * sim + beta * cons:.2f}")

# %% [markdown]
# ## On CIFAR-10
#
# What the three losses made of photographs (frozen DINOv2 features, 24 bits), from results that ship with the kit. Each
# row is the commonest code of a class's unlabelled images.

# %%
cifar = load_arrays("codewords-cifar10-features")
plot_codewords(cifar["codewords"], cifar["class_names"], cifar["novel"])

# %% [markdown]
# $L_\text{meta}$ prescribed the rows above the rule. Nothing prescribed the three below it, and each differs from every
# seen row. [Notebook 5](05_codeword_similarity.ipynb) asks whose digits they borrow.
#
# ## Takeaways
#
# - The code is $M$ argmaxes, and $\pi$ is its differentiable stand-in.
# - $L_\text{meta}$ gives the digits their meaning, $L_\text{sim}$ gathers and separates the unlabelled classes, and
#   $L_\text{cons}$ makes the answers stable.
# - No term knows how many novel classes there are.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** What is `embed(z, t, 0)`, and what would the pseudo-positives be?
#
# <details><summary>Answer</summary>
#
# The softmax is uniform, so every image gets the same vector: the mean of each set's prototypes. Every pair is then a
# positive, and $L_\text{sim}$ has nothing to say.
#
# </details>
#
# **2.** Suppose that $\lambda$ is very large and a set's four prototypes are as far apart as they can be, with cosine
# $-1/3$. With $M = 12$ and $\gamma = 0.85$, in how many digits may two positives differ?
#
# <details><summary>Answer</summary>
#
# With $d$ different digits the cosine is $(M - d - d/3) / M$: 0.89 for one digit and 0.78 for two. So one, and at
# $\gamma = 0.95$ none. Count them for the model with `(code[L:, None] != code).sum(2)[positives].bincount()`. Some may
# differ in more, as its $\gamma$ is lower, and a piece near a border has its $\pi$ between two prototypes.
#
# </details>
#
# **3.** Can $L_\text{sim}$ reach zero for an image that has 20 positives?
#
# <details><summary>Answer</summary>
#
# No. The softmax has to share itself among them, so the least is $\log 20 \approx 3$. Compute this floor for the batch
# with `positives.sum(1).log().mean()`. A training curve that levels off well above zero is normal.
#
# </details>
