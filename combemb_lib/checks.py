"""Checks of settings and names. Each error names the value and the fix."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf, whole: bool = False) -> None:
    usable = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (usable and math.isfinite(value) and low <= value <= high):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """Suggest the closest of `known`, and list them all."""
    known = list(known)
    guess = "".join(f"Did you mean {close!r}? " for close in get_close_matches(str(name).lower(), known, 1))
    return f"{guess}Choose from: {', '.join(known) or '(none)'}."
