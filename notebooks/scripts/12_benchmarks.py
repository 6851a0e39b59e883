# %% [markdown]
# # 12. Which method should I use, and what does it cost?
#
# This notebook sets methods against the best simple control, first on your data and then in the kit's published
# results: retrieval, discovery and speed. It is also a lesson in reading such tables, where the gap between two methods
# is often smaller than the gap between two splits.
#
# **Before this:** mAP and the controls ([notebook 6](06_retrieval.ipynb)), and clustering accuracy
# ([notebook 9](09_category_discovery.ipynb)). **Time:** about a minute on two CPU cores; seconds once the runs are
# cached.

# %% tags=["parameters"]
dataset = "groceries"  # or another data set's name, a folder, a CSV or an .npz
profile = "quick"  # smoke, quick or paper; the published results are the same in each
bits = [24]  # one code length, or several such as [12, 24, 48]
methods = ["combemb", "combemb+"]  # names, published rows' labels or your own as module.Class; the controls always run
n_splits = 3  # the three reported splits, then seeded ones
seed = [0]  # one seed or several
preset = ""  # a named recipe, such as paper-cifar10
settings = {}  # CombEmb's keywords, and another method's under its name: {"steps": 300, "gpq": {"steps": 1000}}
latex = {"bold_best": True, "repeat_counts": False, "old_new": True}  # also percent, deviation and caption
published = ["auto"]  # our results to redraw: all, none or names; auto is all beside the groceries, else none
contender = "CombEmbPlus"  # the published row whose lead is spelt out
device = "auto"
output_dir = ""  # for figures and tables; by default figures/, or runs/smoke/ in the smoke profile

# %%
import numpy as np
import pandas as pd
from IPython.display import display

from combemb_lib.cli import Parameters
from combemb_lib.experiments import compare, named_rows, run, sweep, table
from combemb_lib.lessons import plot_timings
from combemb_lib.plots import plot_comparison, save_figure
from combemb_lib.studies import (
    CONTROL_ROWS,
    by_input,
    load_timings,
    published_runs,
    select,
    study,
    timing_table,
    wanted_sources,
    wanted_splits,
)

params = Parameters(
    globals(),
    bits=list[int],
    methods=list,
    n_splits=int,
    seed=list[int],
    latex=dict,
    published=list[str],
    contender=str,
)
pd.set_option("display.max_colwidth", None)

# %% [markdown]
# ## On your data
#
# A cell is the mAP of novel-class queries, over the splits and seeds. Read the controls first.

# %%
compared, chosen = named_rows(params.methods), wanted_splits(0, n_splits=params.n_splits)
configs = study(params.config(), CONTROL_ROWS | compared, bits=params.bits, split=chosen, seed=params.seed)
runs = sweep(configs, strict=True)
table(runs, columns="bits").save(params.output_dir / f"benchmarks_map_{runs['dataset'][0]}", **params.latex)

# %% [markdown]
# ## Is a lead real?
#
# The deviations above mostly say that some novel classes are harder than others, for every method alike. Since all
# methods meet the same splits, that part cancels if we subtract split by split. On split $s$, take a method's lead over
# the best control of the same size,
#
# $$d_s = \text{mAP}_s(\text{method}) - \max_{c \,\in\, \text{controls}} \text{mAP}_s(c).$$
#
# The maximum is taken after seeing the scores, which favours the controls. That is the right way round for a sceptic.
# Over $n$ splits, the 95% interval of the mean lead is $\bar d \pm t_{n-1} \, \text{sd}(d) / \sqrt n$. Three splits
# give $t = 4.3$, and ten give 2.3, so more splits sharpen a comparison quickly.


# %%
def leads(runs, labels):
    controls = select(runs, CONTROL_ROWS).dropna(subset="bits")
    best = controls.loc[controls.groupby(["dataset", "bits", "split", "seed"])["map"].idxmax()]
    best = best.assign(label="the best control", method="control", overrides="{}")
    return compare(pd.concat([select(runs, labels), best]), "the best control")


target = params.output_dir / f"benchmarks_lead_{runs['dataset'][0]}"
lead = leads(runs, compared).save(target, **params.latex)
print(*lead.verdicts(), sep="\n")
save_figure(plot_comparison(lead), target)

# %% [markdown]
# ## Published retrieval
#
# Everything from here on is **measured by us**, and ships with the kit. Each column is named for its data and, if it
# had one, its preset; "features" are a frozen DINOv2-S's. [docs/results.md](../docs/results.md) has the method and the
# commands, and [notebook 6](06_retrieval.ipynb) the scores themselves. The k-means labels, like the cluster id, are
# told the true number of classes.

# %%
retrieval = published_runs("retrieval", wanted_sources(params.published, params.dataset))
for kind, real in by_input(retrieval).items():
    lead = leads(real, [label for label in real["label"].unique() if label not in CONTROL_ROWS])
    display(save_figure(plot_comparison(lead), params.output_dir / f"benchmarks_lead_published_{kind}"))
    print(*lead.verdicts(), sep="\n")

# %% [markdown]
# The contender's leads, in numbers:

# %%
for real in by_input(retrieval).values():
    display(leads(real, named_rows([params.contender])))

# %% [markdown]
# A real collection is also searched for the classes that *were* labelled. The order can change for those queries: GPQ
# spends all its bits on the seen classes, while the unsupervised controls never learnt which classes were which.

# %%
for real in by_input(retrieval).values():
    display(table(real, "seen_map"))

# %% [markdown]
# ## Published discovery
#
# The second task clusters the unlabelled images. Accuracy is taken under one matching of clusters to classes, for seen
# and novel images together. Methods are told the number of classes, unless the row says that it was estimated; the gap
# to its twin is the price of not knowing. [docs/discovery.md](../docs/discovery.md) says how the rivals were tuned, and
# what each row owes to its training. [Notebook 9](09_category_discovery.ipynb) draws it, and runs it on your data.

# %%
discovery = published_runs("discovery")
discovery = discovery[discovery["source"].isin(retrieval["source"])]
if len(discovery):
    target = params.output_dir / "benchmarks_discovery_published"
    display(table(discovery, ["all", "seen", "novel"], columns="dataset").save(target, **params.latex))

# %% [markdown]
# ## Why short codes are fast
#
# A search that scores every item costs $N \cdot M$ look-ups. But a good code gives similar images the *same* subcodes,
# so a database of $N$ items holds only $U \ll N$ different codes, and each needs scoring once:
#
# $$\text{score}(\text{item } i) = \text{score}\big(\text{code } u(i)\big), \qquad U \cdot M \text{ look-ups.}$$
#
# We check that on the cheapest code there is, the cluster id, and on product quantisation, which spends all its bits on
# telling images apart.

# %%
for each in study(params.config(), ["cluster-id", "pq"]):
    result = run(each)
    database, query = result.data.inputs[result.split.unlabelled], result.data.inputs[result.split.query[:1]]
    lookup = result.model.score_tables(query)[0]  # (M, K)

    distinct, code_of_item = np.unique(result.model.encode(database), axis=0, return_inverse=True)
    scores = lookup[np.arange(len(lookup)), distinct].sum(axis=1)[code_of_item]

    assert np.allclose(scores, result.model.build_index(database).scores(query)[0], atol=1e-5)
    print(f"{each.label:>10}: N = {len(database):,} items, U = {len(distinct):,} codes")

# %% [markdown]
# The kit's search adds two more savings: it looks up a whole byte at a time, and it skips every code whose bytes
# provably cannot reach the top $k$. Neither changes the answer.
#
# ## Published timings
#
# A time means little alone, so the benchmark runs the usual alternative beside the kit and checks that the answers
# agree. [docs/speed.md](../docs/speed.md) has the method; `python -m tests.speed` repeats it on your machine.
#
# The axis is logarithmic, so the length of a line is the speed-up printed at its right. Compare the searches of trained
# codes with those of uniform ones, where nothing repeats. The first table adds each target. The second holds the work
# that has no rival to race, of which we ask how it grows: ten times the data should cost at most about ten times the
# time.

# %%
if len(retrieval):
    timings = load_timings()
    figure = plot_timings(timings[timings["target"].notna()])
    print(figure.note)
    display(save_figure(figure, params.output_dir / "benchmarks_speed"))
    display(timing_table(timings[timings["baseline"].notna()]), timing_table(timings[timings["baseline"].isna()]))

# %% [markdown]
# ## Takeaways
#
# - Compare a method with the best simple control of the same size, and subtract split by split.
# - The best control changes with the data and the bits, so no single one can stand in for the others.
# - A ranking belongs to its features and schedule. If your novel classes have no labels to score with, hide some
#   labelled classes and measure ([notebook 10](10_your_own_images.ipynb)).
# - Codes that repeat make both exact search and exact evaluation cheap.
#
# ## Exercises
#
# Predict first, then run.
#
# **1.** On CIFAR-10 features, will GPQ beat the uncompressed features for novel queries? And for seen ones?
#
# <details><summary>Answer</summary>
#
# ```python
# cifar = select(published_runs("retrieval", ["cifar10-features"]), ["Uncompressed", "GPQ"])
# print(compare(cifar, "Uncompressed", ["map", "seen_map"], columns="bits"))
# ```
#
# It loses on novel queries and wins on seen ones. GPQ pulls each unlabelled image towards a seen class, and its
# codebooks are blends of seen classes.
#
# </details>
#
# **2.** Two methods score 0.80, 0.90, 0.70 and 0.82, 0.93, 0.72 on the same three splits. Their error bars overlap
# almost entirely. Is the second better?
#
# <details><summary>Answer</summary>
#
# ```python
# toy = pd.DataFrame({"label": [*"AAABBB"], "split": [0, 1, 2] * 2, "map": [0.8, 0.9, 0.7, 0.82, 0.93, 0.72]})
# print(*compare(toy, "A", columns=[]).verdicts())
# ```
#
# Yes. Each has a deviation of 0.1, but the differences are 0.02, 0.03 and 0.02. Overlapping bars say little about
# paired runs, which is why we plotted the differences.
#
# </details>
#
# **3.** What is the largest $U$ that a code of 4 bits can reach, and how would the cost of scoring change if the
# database grew a thousandfold?
#
# <details><summary>Answer</summary>
#
# $2^4 = 16$, so scoring would cost the same. The price is ties: items that share a code cannot be ranked among
# themselves.
#
# </details>
