# %% [markdown]
# # 12. Which method should I use, and what does it cost?
#
# This notebook gathers the kit's measured results: retrieval, discovery and speed. It is also a lesson in reading such
# tables, where the gap between two methods is often smaller than the gap between two splits.
#
# **Before this:** mAP and the controls ([notebook 6](06_retrieval.ipynb)), and clustering accuracy
# ([notebook 9](09_category_discovery.ipynb)). **Time:** a few seconds on any CPU. The results ship with the kit, so no
# network is trained here and nothing is downloaded.

# %% tags=["parameters"]
profile = "quick"  # smoke, quick or paper; the published results are the same in each
published = ["cifar10-features", "cifar100-features", "cub100-features"]  # the data sets to show
contender = "CombEmbPlus"  # the row of the retrieval table to compare with the controls
dataset = "digits"  # only for the small search near the end
bits = 24  # likewise
seed = 0
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import pandas as pd

from combemb_lib.checks import check_choice
from combemb_lib.cli import Parameters
from combemb_lib.experiments import load_results, run, table
from combemb_lib.lessons import plot_timings
from combemb_lib.plots import dot_plot, save_figure
from combemb_lib.studies import CONTROL_ROWS, DISCOVERY_ROWS, METHOD_ROWS, load_timings, select, timing_table

params = Parameters(globals(), published=list[str], contender=str)
pd.set_option("display.max_colwidth", None)

# %% [markdown]
# ## Retrieval
#
# Everything in this notebook is **measured by us**. The inputs are frozen DINOv2-S features, every method runs with its
# defaults, and a cell is the mAP of novel-class queries over the three reported splits.
# [docs/results.md](../docs/results.md) has the method and the commands. The paper fine-tunes a much weaker network on
# the images, so its numbers are kept apart, in [notebook 8](08_ablations.ipynb).

# %%
retrieval = select(load_results("retrieval", datasets=params.published), CONTROL_ROWS | METHOD_ROWS)
table(retrieval)

# %% [markdown]
# Read the controls first. With ten classes, PQ beats the very features that it compresses: rounding throws away
# differences within a class, which mAP does not want. With a hundred classes its 16 centres a piece are too few, and
# pieces of a whole byte do far better. GPQ, built for data without novel classes, trails the best control.
# An empty cell was not run.
#
# ## Is a lead real?
#
# The deviations above mostly say that some novel classes are harder than others, for every method alike. Since all
# methods meet the same splits, that part cancels if we subtract split by split. On split $s$, take the contender's lead
# over the best control,
#
# $$d_s = \text{mAP}_s(\text{contender}) - \max_{c \,\in\, \text{controls}} \text{mAP}_s(c).$$
#
# The maximum is taken after seeing the scores, which favours the controls. That is the right way round for a sceptic.

# %%
cell = ["dataset", "bits", "split"]
controls = retrieval[retrieval["label"].isin(list(CONTROL_ROWS))].dropna(subset="bits")  # those that fit the bits
best = controls.groupby(cell)["map"].max().rename("best_control")

methods = select(retrieval, METHOD_ROWS).join(best, on=cell)
methods["lead in mAP"] = methods["map"] - methods["best_control"]
figure = dot_plot(table(methods, "lead in mAP"))
for ax in figure.axes:
    ax.axvline(0, color="grey", linewidth=0.6)
save_figure(figure, params.output_dir / "benchmarks_lead")

# %% [markdown]
# A dot to the right of the line beats every control of the same size, on average. With a hundred classes the paper's
# CombEmb does not. The k-means labels, like the cluster id, are told the true number of classes, which CombEmbPlus is
# not. Three splits are too few for a significance test,
# so simply count them: a lead worth trusting has the same sign on all three.

# %%
check_choice("contender", params.contender, METHOD_ROWS)
leads = methods[methods["label"] == params.contender].groupby(["dataset", "bits"])["lead in mAP"]
leads.agg(smallest="min", mean="mean", largest="max", splits_won=lambda d: f"{(d > 0).sum()} of {len(d)}").round(3)

# %% [markdown]
# A real collection is also searched for the classes that *were* labelled. Here is the same table for those queries.

# %%
table(retrieval, "seen_map")

# %% [markdown]
# The order changes. GPQ, weak on novel classes, is strong here, because it spends all its bits on the seen ones. The
# unsupervised controls barely move, as they never learnt which classes were which.
#
# ## Discovery
#
# The second task clusters the unlabelled images. Accuracy is taken under one matching of clusters to classes, for seen
# and novel images together. Methods are told the number of classes, unless the row says that it was estimated.

# %%
discovery = select(load_results("discovery", datasets=params.published), DISCOVERY_ROWS)
table(discovery, ["all", "novel"], columns="dataset")

# %%
overall = table(discovery.rename(columns={"all": "accuracy"}), "accuracy", columns="dataset")
save_figure(dot_plot(overall), params.output_dir / "benchmarks_discovery")

# %%
accuracy = discovery.groupby(["dataset", "label"])["all"].mean()
for name in discovery["dataset"].unique():
    print(f"{name}: " + ", ".join(f"{label} {value:.3f}" for label, value in accuracy[name].nlargest(3).items()))

# %% [markdown]
# On features this good, k-means with the labels pinned is already hard to beat, and much of a method's remaining error
# lies in the novel classes. CombEmbPlus clusters the backbone's features with the refined k-means, so its row says
# nothing about its codes. Compare the rows whose count was estimated with their twins: that gap is the price of not
# knowing how many classes there are. [docs/discovery.md](../docs/discovery.md) says how the baselines were tuned.
#
# ## Why short codes are fast
#
# A search that scores every item costs $N \cdot M$ look-ups. But a good code gives similar images the *same* digits, so
# a database of $N$ items holds only $U \ll N$ different codes, and each needs scoring once:
#
# $$\text{score}(\text{item } i) = \text{score}\big(\text{code } u(i)\big), \qquad U \cdot M \text{ look-ups.}$$
#
# We check that on the cheapest code there is, the cluster id, and on product quantisation, which spends all its bits on
# telling images apart.

# %%
for method in ("cluster-id", "pq"):
    result = run(params.config(method=method))
    database, query = result.data.inputs[result.split.unlabelled], result.data.inputs[result.split.query[:1]]
    lookup = result.model.score_tables(query)[0]  # (M, K)

    distinct, code_of_item = np.unique(result.model.encode(database), axis=0, return_inverse=True)
    scores = lookup[np.arange(len(lookup)), distinct].sum(axis=1)[code_of_item]

    assert np.allclose(scores, result.model.build_index(database).scores(query)[0], atol=1e-5)
    print(f"{method:>10}: N = {len(database):,} items, U = {len(distinct):,} codes")

# %% [markdown]
# Learnt codes lie between these two. The kit's search adds two more savings: it looks up four digits at a time, as one
# byte, and it drops a code as soon as the remaining bytes cannot lift it into the top $k$. Neither changes the answer.
#
# ## Timings
#
# A time means little alone, so the benchmark runs the usual alternative beside the kit and checks that the answers
# agree. [docs/speed.md](../docs/speed.md) has the method; `python -m tests.speed` repeats it on your machine.

# %%
timings = load_timings()
for hardware, source in timings[["hardware", "data"]].drop_duplicates().to_numpy():
    print(f"Measured on {hardware}, with {source}.")
has_baseline = timings["baseline"].notna()
save_figure(plot_timings(timings[timings["target"].notna()]), params.output_dir / "benchmarks_speed")

# %% [markdown]
# The axis is logarithmic, so the length of a line is the speed-up printed at its right. Compare the searches of trained
# codes with those of uniform ones, where nothing repeats: the gain comes from the codes, not from a faster loop. The
# table adds each target, and Faiss's approximate scan, which does not promise the true top 100.

# %%
timing_table(timings[has_baseline])

# %% [markdown]
# The rest has no rival to race, so we ask how it grows. Ten times the data should cost at most about ten times the
# time, and a training step should cost the same. A row without a time was not measured.

# %%
timing_table(timings[~has_baseline])

# %% [markdown]
# ## Takeaways
#
# - Compare a method with the best simple control of the same size, and subtract split by split.
# - The best control changes with the data and the bits, so no single one can stand in for the others.
# - These rankings are for strong frozen features and short schedules. On your own data, hide some labelled classes and
#   measure ([notebook 10](10_your_own_images.ipynb)).
# - Codes that repeat make both exact search and exact evaluation cheap.
#
# ## Exercises
#
# 1. Set `contender = "GPQ"`. Before running it, predict the sign of its lead. Would you predict the same with
#    `"seen_map"` in place of `"map"`?
#
#    <details><summary>Answer</summary>
#
#    On novel queries it loses on every split: GPQ pulls each unlabelled image towards a seen class, and its
#    codewords are blends of seen classes. On seen queries it mostly wins.
#    </details>
#
# 2. Two methods score 0.80, 0.90, 0.70 and 0.82, 0.92, 0.72 on the same three splits. Their error bars overlap almost
#    entirely. Is the second better?
#
#    <details><summary>Answer</summary>
#
#    Very probably. Each has a deviation of 0.1, but the differences are all 0.02. Overlapping bars say little
#    about paired runs, which is why we plotted the differences.
#    </details>
#
# 3. Set `bits = 4`. What is the largest $U$ that PQ can reach, and how would the cost of scoring change if the database
#    grew a thousandfold?
#
#    <details><summary>Answer</summary>
#
#    $2^4 = 16$, so scoring would cost the same. The price is ties: items that share a code cannot be ranked among
#    themselves.
#    </details>
