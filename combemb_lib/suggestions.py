"""The end of an error message about a name that does not exist."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """Suggest the closest of `known`, and list them all."""
    known = list(known)
    guess = "".join(f"Did you mean {close!r}? " for close in get_close_matches(str(name).lower(), known, 1))
    return f"{guess}Choose from: {', '.join(known) or '(none)'}."
