"""Time the kit beside its baselines: python -m tests.speed [items]. docs/speed.md has the method."""

import argparse
import os
import re
import tempfile
import traceback
from pathlib import Path

import torch

from combemb_lib.devices import describe_device
from combemb_lib.experiments import load_arrays, publish_arrays
from combemb_lib.locations import CHECKOUT, RESULTS
from combemb_lib.storage import atomic_path
from combemb_lib.studies.timings import load_timings, timing_table
from tests.speed.bench import Bench
from tests.speed.everyday import class_count, folder, imports, loading, notebooks, tsne, widgets
from tests.speed.retrieval import evaluation, growth, search
from tests.speed.training import cpu_step, encoding, fit, gpu_step, many_classes, method_steps
from tests.speed.workflows import discovery, sorting

USUAL = [
    gpu_step,
    cpu_step,
    evaluation,
    search,
    growth,
    folder,
    fit,
    many_classes,
    encoding,
    imports,
    loading,
    method_steps,
    class_count,
    discovery,
    sorting,
    tsne,
    widgets,
]
ITEMS = {item.__name__: item for item in [*USUAL, notebooks]}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.speed", description=__doc__)
    parser.add_argument("items", nargs="*", help=f"any of {', '.join(ITEMS)}; by default all but notebooks")
    parser.add_argument("--features", help="a data set of features, in place of synthetic ones")
    parser.add_argument("--images", help="a data set of 32 x 32 images, in place of synthetic ones")
    parser.add_argument("--scale", type=float, default=1, help="below 1, rehearse at that size and record nothing")
    parser.add_argument("--cache", type=Path, help="a new folder in which to keep the caches that the run fills")
    options = parser.parse_args()
    if unknown := set(options.items) - set(ITEMS):
        parser.error(f"unknown items {sorted(unknown)}; choose from {', '.join(ITEMS)}")
    if options.cache and options.cache.exists():
        parser.error(f"{options.cache} exists, and timings need empty caches")

    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COMBEMB_DATA"] = str((options.cache or Path(scratch) / "cache").resolve())
        bench = Bench(Path(scratch), options.scale, options.features, options.images)
        for name in options.items or [item.__name__ for item in USUAL]:
            try:
                rows = list(ITEMS[name](bench))
            except Exception:
                traceback.print_exc()
                failed.append(name)
                continue
            print(name, *rows, sep="\n  ", flush=True)
            if options.scale == 1:
                record(name, {"rows": rows, **conditions(bench)})
    if failed:
        raise SystemExit(f"Failed, and not recorded: {', '.join(failed)}.")


def conditions(bench):
    card = [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    sources = {"features": bench.features_file, "images": bench.images_file}
    return {
        "hardware": ", ".join([describe_device("cpu"), *card, f"torch {torch.__version__}"]),
        "data": ", ".join(Path(source).stem if source else f"synthetic {kind}" for kind, source in sources.items()),
    }


def record(name, result):
    """Merge one item into data/results/speed.json, and redraw the tables in docs/speed.md."""
    results = (load_arrays("speed") if (RESULTS / "speed.json").exists() else {}) | {name: result}
    publish_arrays("speed", {item: results[item] for item in ITEMS if item in results})
    timings, page = load_timings(), CHECKOUT / "docs" / "speed.md"
    groups = timings.groupby(["hardware", "data"], sort=False)["item"].unique()
    lines = [f"- {hardware}; {data}: {', '.join(items)}." for (hardware, data), items in groups.items()]
    for _, part in timings.groupby(timings["baseline"].isna()):
        table = timing_table(part).reset_index()
        lines += ["", *(f"| {' | '.join(row)} |" for row in [table.columns, ["---"] * table.shape[1], *table.values])]
    block = "\n".join(["<!-- timings -->", *lines, "<!-- end of timings -->"])
    with atomic_path(page) as scratch:
        text = re.sub("(?s)<!-- timings -->.*<!-- end of timings -->", lambda _: block, page.read_text("utf-8"))
        scratch.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
