# %% [markdown]
# # 8. Which parts matter?
#
# CombEmb has three losses, a particular way to choose pairs, and a particular way to group classes. An *ablation*
# changes one of them, keeps everything else, and trains again. This lesson repeats the supplement's two (Tables 1 and
# 2) and adds a third that removes whole losses.
#
# **Before this:** the losses ([notebook 3](03_combinatorial_embedding.ipynb)) and mAP with its controls
# ([notebook 6](06_retrieval.ipynb)). **Time:** about three minutes on two CPU cores in the quick profile, which made
# the outputs below; seconds once the runs are cached.

# %% tags=["parameters"]
dataset = "digits"  # a benchmark's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = [24]  # one code length, or several such as [12, 24, 48]
split = 0  # a reported split (0, 1 or 2), or a list of novel classes
all_splits = False  # average over the three reported splits instead
seed = [0]  # one seed or several
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, such as {"learning_rate": 2e-4}; other methods take those that they share
published = "cifar10-features"  # the data set whose shipped results fill the tables
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import pandas as pd

from combemb_lib.cli import Parameters
from combemb_lib.experiments import load_results, sweep, table
from combemb_lib.plots import dot_plot, save_figure
from combemb_lib.studies import (
    CONTROL_ROWS,
    LOSS_ROWS,
    REPORTED_TABLE_1,
    REPORTED_TABLE_2,
    TABLE_1_ROWS,
    TABLE_2_ROWS,
    select,
    study,
)

params = Parameters(globals(), bits=list[int], all_splits=bool, seed=list[int], published=str)

# %% [markdown]
# ## An ablation is a setting
#
# No variant needs code of its own. Each row of a table is a label and the keywords that differ from CombEmb's:

# %%
TABLE_1_ROWS

# %% [markdown]
# Each question below is asked twice. `live` trains on your data now. `measured` reads our runs on frozen DINOv2-S
# features of CIFAR-10, three splits a cell. Both put the controls of notebook 6 underneath.


# %%
def live(rows, name):
    splits = [0, 1, 2] if params.all_splits else [params.split]
    configs = study(params.config(), rows | CONTROL_ROWS, bits=params.bits, split=splits, seed=params.seed)
    runs = sweep(configs, strict=True)
    return table(runs, columns="bits").save(params.output_dir / f"{name}_{runs['dataset'][0]}")


def measured(rows, name, reported=None):
    real = load_results("ablations", datasets=[params.published])
    controls = select(load_results("retrieval", datasets=[params.published]), CONTROL_ROWS)
    complete = select(real, rows).groupby("bits").filter(lambda runs: runs["label"].nunique() == len(rows))
    runs = pd.concat([complete, controls[controls["bits"].isna() | controls["bits"].isin(complete["bits"])]])
    return table(runs, columns="bits", reported=reported).save(params.output_dir / name)


# %% [markdown]
# ## Does each loss earn its place?
#
# $$\mathcal{L} = \mathcal{L}_\text{meta} + \alpha\,\mathcal{L}_\text{sim} + \beta\,\mathcal{L}_\text{cons}$$
#
# Only $\mathcal{L}_\text{meta}$ sees labels. $\mathcal{L}_\text{sim}$ pulls together unlabelled images that already
# look alike, and pushes the rest apart. $\mathcal{L}_\text{cons}$ asks two views of an image to agree. Setting a weight
# to zero removes its term. Before you look: which removal should hurt *novel* queries most?

# %%
dot_plot(live(LOSS_ROWS, "losses"))

# %% [markdown]
# On digits, the meta-class loss alone is far worse than raw pixels: it rewards only telling seen classes apart, so
# novel ones are folded into them. The similarity loss does most to prevent that. Now the same on real features.

# %%
losses = measured(LOSS_ROWS, "losses")
save_figure(dot_plot(losses), params.output_dir / "losses")

# %% [markdown]
# The pattern holds. The surprise is how little the meta-class loss, and with it every label, adds here: these features
# already keep the classes apart, and the two unsupervised terms find them.
#
# ## Table 1: in which space should pairs be found, and pulled?
#
# An image has two descriptions: the *original* vector $z$, and its *combinatorial* embedding $\pi$, which is $z$ drawn
# onto the prototypes. The similarity loss first picks the pairs $\mathcal{P}_i$ that probably share a class, then pulls
# them together:
#
# $$\mathcal{P}_i = \{\,j : \cos(u_i, u_j) \ge \gamma\,\}, \qquad
# \mathcal{L}_\text{sim} = -\frac{1}{|\mathcal{P}_i|} \sum_{j \in \mathcal{P}_i}
# \log \frac{e^{\kappa \cos(v_i, \pi_j)}}{\sum_l e^{\kappa \cos(v_i, \pi_l)}}.$$
#
# The equation is our reconstruction; the four variants are the supplement's.
#
# | | pairs found by $u$ | anchor $v$ |
# |---|---|---|
# | CombEmb | $\pi$ | $z$ |
# | O→P | $z$ | $z$ |
# | C→C | $\pi$ | $\pi$ |
# | O→C | $z$ | $\pi$ |

# %%
live(TABLE_1_ROWS, "table1")

# %% [markdown]
# **The paper states** that its own choice is best at every length. Its rows stand last in the next table, marked as
# reported. They come from a VGG fine-tuned on the images, so compare their *order* with ours, not their values.

# %%
table1 = measured(TABLE_1_ROWS, "table1_similarity_loss", REPORTED_TABLE_1)
table1

# %%
save_figure(dot_plot(table1), params.output_dir / "table1_similarity_loss")

# %% [markdown]
# On these features the claim does not hold. The paper's choice leads at 24 bits, by less than the spread. At 12 and 48
# bits O→P and C→C are both better and steadier. All four share one threshold $\gamma$, which need not suit
# both spaces equally, so part of any gap may be the threshold rather than the space.
#
# ## Table 2: does it matter how the classes are grouped?
#
# *Clustering* puts similar seen classes in one meta-class, so a digit can come to mean "animal" or "has wheels", which
# a novel class may share. *Random* deals the classes out like cards. GPQ has no meta-classes at all.

# %%
live(TABLE_2_ROWS, "table2")

# %% [markdown]
# **The paper states** that Random already beats GPQ by far, and that Clustering adds more at every length.

# %%
table2 = measured(TABLE_2_ROWS, "table2_meta_classes", REPORTED_TABLE_2)
table2

# %%
save_figure(dot_plot(table2), params.output_dir / "table2_meta_classes")

# %% [markdown]
# The first half holds: random sets are far ahead of GPQ. The second does not: clustering brings no steady gain. Seven
# seen classes can be split into four groups in only 350 ways, so a dozen random sets may already cover what matters.
#
# ## Is a difference real?
#
# The bars above are wide mostly because some splits are harder than others, for every variant alike. All variants met
# the *same* splits, so subtract CombEmb's score split by split, and that shared difficulty cancels. Here is every
# shipped variant as a change from CombEmb.

# %%
pairing = ["dataset", "preset", "bits", "split", "seed"]
everything = load_results("ablations")
variants = select(everything, LOSS_ROWS | TABLE_1_ROWS | TABLE_2_ROWS)
variants = variants[(variants["method"] == "combemb") & (variants["overrides"] != "{}")]
paired = variants.merge(select(everything, ["CombEmb"])[[*pairing, "map"]], on=pairing, suffixes=("", "_combemb"))
paired["change in mAP"] = paired["map"] - paired["map_combemb"]

changes = table(paired, "change in mAP").save(params.output_dir / "ablation_changes")
figure = dot_plot(changes)
for ax in figure.axes:
    ax.axvline(0, color="grey", linewidth=0.6, zorder=0)
save_figure(figure, params.output_dir / "ablation_changes")

# %% [markdown]
# Where a bar crosses zero, three splits cannot tell the variant from CombEmb. A dot to the right of zero is a variant
# that did better.
#
# ## Takeaways
#
# - The meta-class loss alone folds novel classes into seen ones; the unsupervised terms keep them apart.
# - On frozen features, random meta-classes do as well as clustered ones, and the paper's form of the similarity loss
#   is not the best. End-to-end training may differ, and we have not measured it.
# - Compare variants on the same splits, and trust only a difference that is larger than its spread.
#
# ## Exercises
#
# 1. Set `seed = [0, 1, 2]`. Will the live rows of Table 1 keep their order from seed to seed? The runs are in
#    `sweep(study(params.config(), TABLE_1_ROWS, seed=params.seed))`.
#
#    <details><summary>Answer</summary>
#
#    Do not expect them to. A seed redraws the labelled half, the meta-class sets and the weights. Whether a novel
#    class merges with a seen one can turn on that, and it moves mAP by more than close variants differ.
#    </details>
#
# 2. Run `live({"Only itself": {"settings": {"pair_threshold": 1.0}}}, "threshold")`. What is left of the similarity
#    loss?
#
#    <details><summary>Answer</summary>
#
#    Hardly any pair reaches a cosine of 1, so an image's one positive is itself. The loss still pulls $z_i$ towards
#    $\pi_i$, but it now pushes away *all* other images, those of its own class too.
#    </details>
#
# 3. One variant scores best in the live table. May you adopt it and report that score?
#
#    <details><summary>Answer</summary>
#
#    No: you chose it with the labels of the novel queries, which a real user lacks, and the best of several noisy
#    scores is too high. `choose_settings` from `combemb_lib.experiments` chooses by hiding *seen* classes instead.
#    </details>
