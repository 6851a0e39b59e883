# %% [markdown]
# # 8. Which parts matter?
#
# CombEmb has three losses, a particular way to choose pairs, and a particular way to group classes. An *ablation*
# changes one of them, keeps everything else, and trains again. This lesson repeats the supplement's two (Tables 1 and
# 2) and adds a third that removes whole losses.
#
# **Before this:** the losses ([notebook 3](03_combinatorial_embedding.ipynb)) and mAP with its controls
# ([notebook 6](06_retrieval.ipynb)). **Time:** about two minutes on two CPU cores in the quick profile, which made the
# outputs below; seconds once the runs are cached.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper
bits = [24]  # one code length, or several such as [12, 24, 48]
methods = ["combemb"]  # CombEmb or your subclass (module.Class) is taken apart; any other method is one more row
split = 0  # reported (0, 1 or 2) or seeded (3 and up), or a list of novel classes
all_splits = False  # average over the three reported splits instead
n_splits = 0  # or over this many: the reported ones, then seeded ones
seed = [0]  # one seed or several
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, and another method's under its name: {"steps": 300, "gpq": {"steps": 1000}}
latex = {"bold_best": True, "repeat_counts": False}  # also percent, deviation and caption
published = ["auto"]  # our results to redraw: all, none or names; auto is all beside the groceries, else none
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
from IPython.display import display

from combemb_lib.cli import Parameters
from combemb_lib.experiments import VARIANTS, compare, named_rows, sweep, table
from combemb_lib.plots import dot_plot, plot_comparison, save_figure
from combemb_lib.studies import (
    ABLATION_CONTROLS,
    LOSS_ROWS,
    TABLE_1_ROWS,
    TABLE_2_ROWS,
    VARIANT_ROWS,
    ablation_rows,
    ablation_tables,
    by_input,
    published_runs,
    select,
    study,
    wanted_sources,
    wanted_splits,
)

params = Parameters(
    globals(),
    bits=list[int],
    methods=list,
    all_splits=bool,
    n_splits=int,
    seed=list[int],
    latex=dict,
    published=list[str],
)

# %% [markdown]
# ## An ablation is a setting
#
# No variant needs code of its own. Each row of a table is a label for the keywords that differ from CombEmb's:

# %%
for label in list(VARIANT_ROWS)[1:]:
    print(f"{label:>22}: {VARIANTS[label].settings}")

# %% [markdown]
# `measured` trains those rows on your data, with two controls of notebook 6 underneath. Runs are cached, so a row that
# stands in several tables is trained once.


# %%
def measured(rows):
    chosen = wanted_splits(params.split, params.all_splits, params.n_splits)
    rows = ablation_rows(rows, params.methods) | ABLATION_CONTROLS
    return sweep(study(params.config(), rows, bits=params.bits, split=chosen, seed=params.seed), strict=True)


def path(name, runs):
    return params.output_dir / f"{name}_{runs['dataset'][0]}"


# %% [markdown]
# ## Does each loss earn its place?
#
# $$\mathcal{L} = \mathcal{L}_\text{meta} + \alpha\,\mathcal{L}_\text{sim} + \beta\,\mathcal{L}_\text{cons}$$
#
# Only $\mathcal{L}_\text{meta}$ sees labels. $\mathcal{L}_\text{sim}$ pulls together unlabelled images that already
# look alike, and pushes the rest apart. $\mathcal{L}_\text{cons}$ asks two views of an image to agree. Setting a weight
# to zero removes its term. Before you look: which removal should hurt *novel* queries most?

# %%
runs = measured(LOSS_ROWS)
losses = table(runs, columns="bits").save(path("losses", runs), **params.latex)
save_figure(dot_plot(losses), path("losses", runs))

# %% [markdown]
# The meta-class loss rewards only telling seen classes apart, so by itself it has no reason to keep a novel class out
# of them. The two unsupervised terms are there to prevent that. If removing the meta-class loss costs little, the
# features already keep the classes apart, and the labels had little to add.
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
#
# **Stated:** the paper's own choice is best at every length.

# %%
runs = measured(TABLE_1_ROWS)
table(runs, columns="bits").save(path("table1", runs), **params.latex)

# %% [markdown]
# A threshold $\gamma$ that suits one space need not suit the other, so part of any gap may be the threshold rather than
# the space.
#
# ## Table 2: does it matter how the classes are grouped?
#
# *Clustering* puts similar seen classes in one meta-class, so a subcode can come to mean "round fruit" or "carton",
# which a novel class may share. *Random* deals the classes out like cards. GPQ has no meta-classes at all.
#
# **Stated:** Random already beats GPQ by far, and Clustering adds more at every length.

# %%
runs = measured(TABLE_2_ROWS)
table(runs, columns="bits").save(path("table2", runs), **params.latex)

# %% [markdown]
# ## Is a difference real?
#
# Some splits are harder than others, for every variant alike. All variants met the *same* splits and seeds, so
# `compare` subtracts the whole method's score run by run, and that shared difficulty cancels. One run gives no
# interval, and one merged class can reorder the rows: set `n_splits = 5` before you draw a conclusion.

# %%
runs, whole = measured(VARIANT_ROWS), next(iter(named_rows(params.methods)))
changes = compare(runs, whole, columns="bits").save(path("ablation_changes", runs), **params.latex)
save_figure(plot_comparison(changes), path("ablation_changes", runs))

# %% [markdown]
# ## On the benchmarks
#
# **Measured by us**, and shipped with the kit. Each table is named for its data and preset
# ([docs/results.md](../docs/results.md)); all are saved, and those of CIFAR-10 are shown. The supplement's own rows
# stand last, marked as reported. They come from a VGG fine-tuned on the images, so compare their *order* with ours, not
# their values.

# %%
benchmarks = published_runs("ablations", wanted_sources(params.published, params.dataset))
for source, real in benchmarks.groupby("source"):
    for name, scores in ablation_tables(real).items():
        scores.save(params.output_dir / f"{name}_published_{source}", **params.latex)
        if "reported" in set(scores.frame["source"]):
            display(scores)

# %% [markdown]
# Here is every shipped variant as a change from CombEmb. A dot to the right of zero is a variant that did better. Where
# a bar crosses zero, these splits cannot tell the two apart.

# %%
for kind, real in by_input(benchmarks).items():
    target = params.output_dir / f"ablation_changes_published_{kind}"
    changes = compare(select(real, VARIANT_ROWS)).save(target, **params.latex)
    display(save_figure(plot_comparison(changes), target))
    print(*changes.verdicts(), sep="\n")

# %% [markdown]
# ## Takeaways
#
# - An ablation changes one setting and nothing else, so it needs no code of its own.
# - The meta-class loss alone gives novel classes no place of their own; the unsupervised terms do.
# - A finding belongs to its data and backbone. Test it on yours.
# - Compare variants on the same splits, and trust only a difference whose interval excludes zero.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** How far does the seed alone move CombEmb's mAP? Compare that with the gaps in Table 1.
#
# <details><summary>Answer</summary>
#
# ```python
# print(sweep(study(params.config(), ["combemb"], seed=[0, 1, 2]))["map"].round(3).tolist())
# ```
#
# A seed redraws the labelled half, the meta-class sets and the weights. Whether a novel class merges with a seen one
# can turn on that. A gap in the table that is smaller than this range shows nothing.
#
# </details>
#
# **2.** With $\gamma = 1$, what is left of the similarity loss?
#
# <details><summary>Answer</summary>
#
# ```python
# alone = {"method": "combemb", "label": "Only itself", "settings": {"pair_threshold": 1.0}}
# print(table(sweep(study(params.config(), ["combemb", alone])), ["map", "distinct_codes"], columns=[]))
# ```
#
# Hardly any pair reaches a cosine of 1, so an image's one positive is itself. The loss still pulls $z_i$ towards
# $\pi_i$, but it now pushes away *all* other images, those of its own class too, and the database has many more codes.
# That need not lower the mAP: a low threshold can join look-alike classes, and this one cannot.
#
# </details>
#
# **3.** One variant scores best on your data. May you adopt it and report that score?
#
# <details><summary>Answer</summary>
#
# No: you chose it with the labels of the novel queries, which a real user lacks, and the best of several noisy scores
# is too high. `choose_settings` chooses by hiding *seen* classes instead
# ([docs/experiments.md](../docs/experiments.md#choosing-settings)).
#
# </details>
