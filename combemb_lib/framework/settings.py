"""A method's annotated attributes: its settings, which become keywords, and what it learns, which its file holds."""

import inspect
import re
from dataclasses import field, fields
from typing import Any, Literal

from combemb_lib.checks import check_choice, check_number

_HEADING = "\n\nParameters\n----------\n"


def learnt(init: Literal[False] = False) -> Any:
    """Declares an attribute that `fit` sets and `save` keeps: `centres_: np.ndarray = learnt()`."""
    return field(init=init)


def check_annotations(method: Any) -> None:
    """Check each setting against its annotation. Numbers must not be negative."""
    for setting in (each for each in fields(method) if each.init):
        value = getattr(method, setting.name)
        if setting.type in (int, float) or (setting.type in (int | None, float | None) and value is not None):
            check_number(setting.name, value, whole=setting.type in (int, int | None))
        elif setting.type is bool:
            check_choice(setting.name, value, (True, False))


def with_inherited_parameters(method: type) -> str:
    """The class's docstring, whose Parameters section also explains the keywords that come from its bases."""
    entries: dict[str, str] = {}
    for each in method.__mro__:
        section = inspect.cleandoc(each.__doc__ or "").partition(_HEADING)[2]
        for entry in re.findall(r"^\w+.*(?:\n +.+)+", section, re.MULTILINE):
            entries.setdefault(entry.split()[0], entry)
    summary = inspect.cleandoc(method.__doc__ or method.__name__).partition(_HEADING)[0]
    return summary + _HEADING + "\n".join(entries.values())
