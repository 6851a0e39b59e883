"""What a method's name stands for: a built-in method, a row of a published table, or a user's `module.Class`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from combemb_lib.baselines.controls import CONTROLS
from combemb_lib.checks import did_you_mean
from combemb_lib.methods import METHODS, Method

MethodName = str | type[Method]
Rows = dict[str, dict[str, Any]]  # a row's label -> the fields of its Config


@dataclass(frozen=True)
class Row:
    """A method under fixed settings."""

    method: type[Method]
    settings: Mapping[str, Any] = field(default_factory=dict)
    count_given: bool = True


def _variant(method: str, count_given: bool = True, **settings: Any) -> Row:
    return Row(METHODS[method], settings, count_given)


# The rows of the published tables that are not simply a method's title.
VARIANTS = {
    "PQ, byte pieces": _variant("pq", piece_bits=8),
    "PCA, random rotation": _variant("itq", iterations=0),
    # The supplement's Tables 1 and 2
    "O→P": _variant("combemb", positives_from="original"),
    "C→C": _variant("combemb", anchors_from="combinatorial"),
    "O→C": _variant("combemb", positives_from="original", anchors_from="combinatorial"),
    "Random": _variant("combemb", meta_classes="random"),
    "Clustering": _variant("combemb"),
    # CombEmb's losses
    "All three losses": _variant("combemb"),
    "No similarity loss": _variant("combemb", similarity_weight=0.0),
    "No consistency loss": _variant("combemb", consistency_weight=0.0),
    "No meta-class loss": _variant("combemb", meta_weight=0.0),
    "Meta-class loss alone": _variant("combemb", similarity_weight=0.0, consistency_weight=0.0),
    # CombEmbPlus's parts
    "No learned metric": _variant("combemb+", use_metric=False),
    "No neighbours": _variant("combemb+", n_neighbours=0),
    "No clusterings": _variant("combemb+", n_clusterings=0),
    "No labels": _variant("combemb+", use_labels=False),
    "CombEmbPlus, class first": _variant("combemb+", class_weight=4.0),
    # Discovery
    "Refined k-means": _variant("ss-kmeans", refine=True),
    "Refined k-means, count estimated": _variant("ss-kmeans", count_given=False, refine=True),
    "CombEmb, count estimated": _variant("combemb", count_given=False),
    "CombEmbPlus, count estimated": _variant("combemb+", count_given=False),
}


def find_row(name: MethodName) -> Row:
    """The row of a method's name, title, class or `module.Class`, or of a label in `VARIANTS`."""
    if isinstance(name, type) and issubclass(name, Method):
        return Row(name)
    if not isinstance(name, str):
        raise TypeError(f"method must be a name or a Method class, with its keywords in settings: {name!r}.")
    if label := _variant_label(name):
        return VARIANTS[label]
    named = METHODS | CONTROLS
    titled = {method.title: method for method in reversed(named.values())}
    if method := named.get(name) or titled.get(name):
        return Row(method)
    if "." in name:
        return Row(_import_method(name))
    guess = did_you_mean(name, [*named, *VARIANTS])
    raise ValueError(f"There is no method {name!r}. {guess} Name your own as module.Class.")


def row_label(name: MethodName) -> str:
    """How tables and figures print a row."""
    return (isinstance(name, str) and _variant_label(name)) or find_row(name).method.title


def short_name(method: type[Method]) -> str:
    """What the `method` column of a run holds."""
    return next((name for name, control in CONTROLS.items() if control is method), method.name)


def named_rows(methods: Iterable[MethodName | Mapping[str, Any]]) -> Rows:
    """Rows for `study`. Each entry is a method's name, or a dict of `method`, `label` and `settings`."""
    rows: Rows = {}
    for entry in methods:
        fields = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
        if "method" not in fields or fields.keys() - {"method", "label", "settings"}:
            raise ValueError(f"A row is a dict of method and, if needed, label and settings; not {entry!r}.")
        label = str(fields.pop("label", "") or row_label(fields["method"]))
        if _meaning(rows.setdefault(label, fields)) != _meaning(fields):
            raise ValueError(
                f"Two different rows are labelled {label!r}. Give one its own label, or its class a title."
            )
    return rows


def _meaning(fields: Mapping[str, Any]) -> tuple[Row, Any]:
    return find_row(fields["method"]), fields.get("settings", {})


def _variant_label(name: str) -> str | None:
    label = name.replace("->", "→")  # as a keyboard spells it
    return label if label in VARIANTS else None


def _import_method(name: str) -> type[Method]:
    try:
        method = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        advice = "Write it as module.Class, with module.py in the working folder, on PYTHONPATH or installed"
        raise ValueError(f"Cannot import the method {name!r}: {error}. {advice}.") from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise TypeError(f"{name} is not a subclass of combemb_lib.methods.Method.")
    return method
