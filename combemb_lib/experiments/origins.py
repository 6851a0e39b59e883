"""What a reader needs in order to trust a table or figure: its data, splits, seeds, schedules and what was given."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.rows import VARIANTS


def with_provenance(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` with each one's `schedule`, and `told_class_count`: whether it had the true number of classes."""
    if "settings" not in runs:
        return runs
    records = runs.filter(items=["task", "count_given", "settings"]).dropna(subset="settings").to_dict("records")
    facts = pd.DataFrame(map(_facts, records), columns=["schedule", "told_class_count"])
    known = runs["settings"].notna().to_numpy().nonzero()[0]
    return runs.assign(**{name: facts[name].set_axis(known).reindex(range(len(runs))).to_numpy() for name in facts})


def provenance(runs: pd.DataFrame | Iterable[Mapping[str, Any]]) -> str:
    """A few sentences for a caption, from a sweep or from the `record` of each of some results."""
    runs = with_provenance(pd.DataFrame(runs))
    parts = []
    if "dataset" in runs:
        parts.append(f"Data: {listed((heading('dataset', name) for name in runs['dataset']), '; ')}.")
    for column in "protocol", "profile", "preset", "split", "seed":
        values = [value for value in runs.get(column, pd.Series()).dropna().unique() if value != ""]
        if values and (column, values) != ("protocol", ["paper"]):
            parts.append(f"{column.capitalize()}{'s' * (len(values) > 1)}: {listed(values)}.")
    if copies := runs.get("copied_queries", pd.Series([0])).fillna(0).max():
        parts.append(f"Up to {copies:.0f} of a run's queries have an exact copy in the database.")
    if "schedule" not in runs or "label" not in runs:
        return " ".join(parts)
    trained = runs[runs["schedule"].fillna("") != ""].groupby("schedule", sort=False)["label"]
    if schedules := [f"{name} ({listed(labels, '; ')})" if len(trained) > 1 else str(name) for name, labels in trained]:
        parts.append(f"Training: {' and '.join(schedules)}.")
    if changed := listed(_changed_settings(runs), "; "):
        parts.append(f"Settings: {changed}.")
    return " ".join([*parts, _who_was_told(runs.dropna(subset="told_class_count"))])


def listed(values: Iterable[Any], separator: str = ", ") -> str:
    """The distinct values, in the order met."""
    return separator.join(dict.fromkeys(map(str, values)))


def _facts(run: Mapping[str, Any]) -> tuple[str, bool]:
    settings = json.loads(run["settings"])
    unit = "epochs" if settings.get("epochs") else "steps"
    schedule = ""
    if unit in settings:
        schedule = f"{settings[unit]:,} {unit}" if settings[unit] else "self-chosen length"
        if settings.get("batch_size"):
            schedule += f", batch {settings['batch_size']}"
    told_to_cluster = run.get("task") == "discovery" and bool(run.get("count_given"))
    return schedule, told_to_cluster or settings.get("n_classes") is not None


def _changed_settings(runs: pd.DataFrame) -> Iterable[str]:
    """Those that neither the row's name nor its schedule reveals."""
    for label, overrides in zip(runs["label"], runs.get("overrides", pd.Series()).fillna("{}"), strict=False):
        method, _, variant = label.rpartition(": ")  # a user's method, changed as in one of the published rows
        revealed = {"steps", "epochs", "batch_size", *(VARIANTS[variant].settings if variant in VARIANTS else ())}
        if changed := [f"{name}={value}" for name, value in json.loads(overrides).items() if name not in revealed]:
            yield f"{listed(changed)} ({method if method and variant in VARIANTS else label})"


def _who_was_told(runs: pd.DataFrame) -> str:
    is_told = runs["told_class_count"].astype(bool)
    told, others = runs["label"][is_told], runs["label"][~is_told]
    if told.empty or others.empty:
        return f"{'No' if told.empty else 'Every'} method is told the number of classes."
    if others.nunique() < told.nunique():
        return f"Every row is told the number of classes, except: {listed(others, '; ')}."
    return f"Told the number of classes: only {listed(told, '; ')}."
