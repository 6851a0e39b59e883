# %% [markdown]
# # 3. The combinatorial embedding
#
# **What are the embedding, the code and the three losses, and what does each loss do for a novel class?**
#
# You write CombEmb's head, and search with it untrained. Then you add one loss at a time, and search again. This
# follows [notebook 2](02_meta_classes.ipynb), assumes softmax and cross-entropy, and takes seconds on a CPU.
#
# **Reconstructed:** all the equations here. The supplement gives their numbers, their roles and their constants, but
# not their formulas ([more on that](../docs/method.md)). Each `check` compares your function with the library's.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = 24  # code length
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
seed = 0
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # settings of the library's CombEmb, such as {"pair_threshold": 0.9}
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import pandas as pd
import torch
from torch import nn
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from combemb_lib.cli import Parameters
from combemb_lib.experiments import run
from combemb_lib.lessons import check, pair_explorer, plot_score_tables, plot_soft_assignment, plot_trials, try_out
from combemb_lib.plots import save_figure

params = Parameters(globals())

# %% [markdown]
# ## Subvectors, prototypes and the code
#
# The head turns an image's features into $M$ *subvectors* $z_1, \dots, z_M$ of $D$ numbers, one for each meta-class
# set. Set $m$ has a *codebook* of $K$ learned *prototypes* $t_{mk}$, one for each of its meta-classes. All have unit
# length. A subvector is scored against its own codebook, and the winners make the code:
#
# $$s_{mk} = \langle z_m, t_{mk} \rangle, \qquad c_m = \arg\max_k s_{mk} .$$
#
# In the shapes below, $B$ is the number of images in a batch.


# %%
def score(z, t):
    """z: (B, M, D) subvectors. t: (M, K, D) prototypes."""
    return torch.einsum("bmd,mkd->bmk", z, t)  # Key: s, (B, M, K); torch.einsum does it in one call


check(score)

# %% [markdown]
# An argmax has no gradient, so training uses a soft version of the code, the *combinatorial embedding*. Each subvector
# is replaced by a weighted mean of its prototypes, and the $M$ means are laid side by side:
#
# $$\pi(z) = \Big[\ \sum_k \mathrm{softmax}_k(\lambda s_{mk})\, t_{mk} \ \Big]_{m=1}^{M} .$$
#
# **Stated:** the sharpness $\lambda$ is 20.


# %%
def embed(s, t, sharpness=20):
    """pi, (B, M * D), from the scores s and the prototypes t."""
    weights = (sharpness * s).softmax(dim=2)  # Key: (B, M, K), a softmax over each set's meta-classes
    return torch.einsum("bmk,mkd->bmd", weights, t).flatten(1)  # Key: the M weighted means, side by side


check(embed)

# %%
save_figure(plot_soft_assignment(score, embed, [1, 5, 20]), params.output_dir / "embedding_soft_assignment")

# %% [markdown]
# These are your two functions on one set in two dimensions. A line joins each subvector to its $\pi$. At $\lambda = 20$
# nearly every one snaps to its nearest prototype, and only those near a decision boundary hesitate. So $\pi$ is almost
# the code, written as a vector: it forgets the details of $z$ and keeps the answers.
#
# ## The head
#
# One linear layer and the prototypes are all that the code needs. The predictor is only for the third loss.


# %%
class Head(nn.Module):
    def __init__(self, width, M, K, D=12):
        super().__init__()
        self.linear = nn.Linear(width, M * D)
        self.prototypes = nn.Parameter(torch.randn(M, K, D))
        self.predictor = nn.Sequential(nn.Linear(M * D, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, M * D))

    def forward(self, x):
        """z (B, M * D), s (B, M, K) and pi (B, M * D), from the (B, width) features x."""
        M, K, D = self.prototypes.shape
        z = normalize(self.linear(x).view(-1, M, D), dim=2)  # Key: (B, M, D) unit subvectors of x
        t = normalize(self.prototypes, dim=2)  # Key: (M, K, D), the prototypes at unit length
        s = score(z, t)
        return z.flatten(1), s, embed(s, t)


check(Head)

# %% [markdown]
# It can search already. The database stores only each image's code $c$. A query keeps its whole table of scores, and
# adds up the entries that a stored code points to. As only one side is rounded, this is called *asymmetric* search:
#
# $$\text{score}(\text{query}, c) = \sum_{m=1}^{M} s_{m, c_m} .$$
#
# `try_out` makes a new head, trains it on a loss, and searches for the novel classes. First, with no loss at all:

# %%
trials = {"untrained": try_out(Head, None, params.config())}
trials["untrained"]

# %% [markdown]
# A random head is no blank slate: it sends nearby features to nearby subvectors, so it keeps some of what the features
# know. This is the score that training has to beat.
#
# ## Loss 1: answer the coarse questions
#
# A labelled image of class $y$ should get meta-class $g_m(y)$ in every set. That is $M$ ordinary classifications
# (Eq. 4), where the temperature $\tau$ says how long the loss keeps pulling once the answer is right:
#
# $$L_\text{meta} = -\frac1M \sum_{m=1}^{M} \log \mathrm{softmax}_k\big(s_{mk} / \tau\big)\Big|_{k = g_m(y)} .$$
#
# **Stated:** $\tau$ is 0.2 for CIFAR-10, 0.1 for CIFAR-100 and 0.04 elsewhere. **Ours:** 0.15.


# %%
def meta_loss(s, y, sets, temperature=0.15):
    """s: (L, M, K) scores of L labelled images. y: (L,) their classes. sets: (M, S), as in notebook 2."""
    codewords = sets.T[y]  # Key: (L, M), the meta-class that each image should get in each set
    logits = s.transpose(1, 2) / temperature  # Key: (L, K, M), as cross_entropy wants K second
    return cross_entropy(logits, codewords)


check(meta_loss)

# %% [markdown]
# **Stated:** a batch is half labelled and half unlabelled. Its `labels` are those of its first $L$ rows, and its two
# `views` are two randomly changed copies of it.


# %%
def one_loss(head, batch, sets):
    z, s, pi = head(batch.views[0])
    return meta_loss(s[: batch.n_labelled], batch.labels, sets)


trials["meta"] = try_out(Head, one_loss, params.config())
trials["meta"]

# %% [markdown]
# Compare both scores with the untrained ones, and read the names under the crosses. $L_\text{meta}$ never meets a novel
# image, so nothing in it keeps a novel class out of the codeword of a seen look-alike. Here are the score tables of a
# seen and a novel image, with a dot on each subcode:

# %%
plot_score_tables(trials["meta"])

# %% [markdown]
# ## Loss 2: pull together what already agrees
#
# For the unlabelled images we can guess *pairs*: two images that answer almost every question alike are probably of one
# class, whatever it is. The *pseudo-positives* of an unlabelled image $i$ are the images of the batch whose $\pi$ is
# close to its own, itself included (Eq. 5):
#
# $$P_i = \lbrace j : \cos(\pi_i, \pi_j) \ge \gamma \rbrace .$$
#
# **Stated:** $\gamma$ is 0.85 for CIFAR-10 and 0.95 elsewhere. We take 0.95.


# %%
def find_positives(pi, L, gamma=0.95):
    """(B - L, B) bool: the pseudo-positives of each unlabelled image, which are the rows from L on."""
    cosines = normalize(pi[L:]) @ normalize(pi).T  # Key: (B - L, B), of each unlabelled pi with every pi
    itself = torch.eye(len(pi), dtype=torch.bool)[L:]
    return (cosines >= gamma) | itself  # Key: close enough, or the image itself


check(find_positives)

# %% [markdown]
# The loss asks the image's *unrounded* vector $z_i$ to pick out the $\pi$ of its positives from the whole batch
# (Eq. 6). The numerator pulls a class together. The denominator pushes all other images away, which can drive a
# novel class out of a seen class's region.
#
# $$L_\text{sim} = -\frac{1}{|P_i|} \sum_{j \in P_i}
# \log \frac{\exp\big(\kappa \cos(z_i, \pi_j)\big)}{\sum_l \exp\big(\kappa \cos(z_i, \pi_l)\big)} .$$


# %%
def similarity_loss(z, pi, positives, kappa=4):
    """z: (B - L, M * D), of the unlabelled images. pi: (B, M * D), of all."""
    log_p = (kappa * normalize(z) @ normalize(pi).T).log_softmax(dim=1)  # Key: (B - L, B) log fractions
    each = -(log_p * positives).sum(dim=1) / positives.sum(dim=1)  # Key: (B - L,), L_sim of each image
    return each.mean()


check(similarity_loss)


# %%
def two_losses(head, batch, sets, alpha=2, gamma=0.95):
    z, s, pi = head(batch.views[0])
    L = batch.n_labelled
    return one_loss(head, batch, sets) + alpha * similarity_loss(z[L:], pi, find_positives(pi, L, gamma))


trials["meta + sim"] = try_out(Head, two_losses, params.config())
trials["meta + sim"]

# %% [markdown]
# How good are the guesses, now that it has trained on them? Below, unlabelled images are sorted by their hidden class,
# so a perfect guess would fill the blocks on the diagonal. Those at the lower right are the novel classes.

# %%
pairs = pair_explorer(*trials["meta + sim"].cosines(), threshold=0.95)
print(pairs.text)
save_figure(pairs.figure, params.output_dir / "embedding_pairs")

# %% [markdown]
# A low $\gamma$ joins look-alike classes, and training then reinforces the mistake. A high one misses true pairs, so a
# class can stay in several clumps. In JupyterLab, move $\gamma$. The menu picks pairs by the cosine of $z$ instead, a
# variant in the supplement's Table 1.

# %%
pairs

# %% [markdown]
# ## Loss 3: the same image, the same answers
#
# One pair is certain without any label: two views of one image. The predictor $h$ guesses the second view's embedding
# from the first's, and no gradient flows through the second (Eq. 7):
#
# $$L_\text{cons} = -\cos\big(h(\pi(z)),\ \text{stopgrad } \pi(z')\big) .$$
#
# **Stated:** $h$ is SimSiam's head, and the views are random crops and flips. **Ours:** a feature vector cannot be
# cropped, so a view of one drops a fifth of its coordinates.


# %%
def consistency_loss(prediction, other_pi):
    """Both are (B, M * D): h(pi) of the first view, and pi of the second."""
    return -cosine_similarity(prediction, other_pi.detach()).mean()  # Key: L_cons, the batch's mean


check(consistency_loss)

# %% [markdown]
# That completes CombEmb's loss:
#
# $$L = L_\text{meta} + \alpha L_\text{sim} + \beta L_\text{cons} \qquad \text{(Eq. 8)}$$
#
# **Stated:** $\alpha = 0.16$ and $\beta = 12.5$, for 200 epochs. **Reconstructed:** $\kappa = M$ goes with them.
# **Ours:** $\alpha = 2$ and $\kappa = 4$, since a schedule of seconds needs a stronger $L_\text{sim}$.


# %%
def three_losses(head, batch, sets, beta=12.5):
    pi, other_pi = (head(view)[2] for view in batch.views)
    return two_losses(head, batch, sets) + beta * consistency_loss(head.predictor(pi), other_pi)


trials["all three"] = try_out(Head, three_losses, params.config())
trials["all three"]

# %% [markdown]
# ## What did each loss do?
#
# Each panel shows the cosines of $\pi$ among the same unlabelled images, sorted by class. A bright block off the
# diagonal means two classes with nearly one code. Follow a novel class, below the rule, from left to right.

# %%
save_figure(plot_trials(trials), params.output_dir / "embedding_losses")

# %%
pd.DataFrame([trial.row for trial in trials.values()], index=list(trials)).round(2)

# %% [markdown]
# These are single runs, so a gap of a few hundredths can turn round with another seed.
# [Notebook 8](08_ablations.ipynb) measures each loss on three splits.
#
# ## The library's CombEmb
#
# It has your head and your losses, with a hidden layer before the head, and it trains for longer. **Ours:** no one
# $\gamma$ suits all data, so by default it sets $\gamma$ afresh for each batch. The labelled half shows how often two
# images share a class, and $\gamma$ is put where about that share of the pairs passes. `pair_threshold` fixes it.
#
# A score means most beside simple controls: the features as they are, and product quantisation (PQ), which compresses
# them to the same size with no labels. On features as strong as DINOv2's, these are hard to beat.

# %%
config = params.config()
results = {name: run(config.replace(method=name)) for name in ("Chance", "Uncompressed", "PQ", "CombEmb")}
for name, result in results.items():
    print(f"mAP {result.scores['map']:.2f} on novel queries: {name}")
print(f"CombEmb ended with gamma {results['CombEmb'].model.pair_threshold_:.2f}.")

# %% [markdown]
# ## Takeaways
#
# - The code is $M$ argmaxes, and $\pi$ is its differentiable stand-in.
# - $L_\text{meta}$ gives the subcodes their meaning, $L_\text{sim}$ gathers and separates the unlabelled classes, and
#   $L_\text{cons}$ makes the answers stable.
# - No term knows how many novel classes there are.
#
# In [notebook 4](04_training.ipynb) you write the loop that `try_out` ran for you.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** What is $\pi$ at a sharpness of 0, and what would the pseudo-positives be?
#
# <details><summary>Answer</summary>
#
# The softmax is uniform, so every image gets the same vector: the mean of each set's prototypes. Every pair is then a
# positive, and $L_\text{sim}$ has nothing to say.
#
# ```python
# flat = embed(torch.randn(8, 12, 4), torch.randn(12, 4, 12), sharpness=0)
# print(find_positives(flat, 4).all())
# ```
#
# </details>
#
# **2.** Suppose that $\lambda$ is very large and a set's four prototypes are as far apart as they can be, with cosine
# $-1/3$. With $M = 12$ and $\gamma = 0.85$, in how many subcodes may two positives differ?
#
# <details><summary>Answer</summary>
#
# With $d$ different subcodes the cosine is $(M - d - d/3) / M$: 0.89 for one and 0.78 for two. So in one, and at
# $\gamma = 0.95$ in none.
#
# </details>
#
# **3.** Train on $L_\text{sim}$ alone, with no labels at all. Will the novel score fall below the untrained head's?
#
# <details><summary>Answer</summary>
#
# Not if the features already keep the classes apart, as DINOv2's do: the pairs of a random head are then mostly right,
# and the loss builds on them. Compare it with the table above to see how much, or how little, the labels add.
#
# ```python
# def no_labels(head, batch, sets):
#     z, s, pi = head(batch.views[0])
#     return similarity_loss(z, pi, find_positives(pi, 0))
#
#
# try_out(Head, no_labels, params.config())
# ```
#
# </details>
