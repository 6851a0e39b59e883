"""The one rule for labels that are text: which mean unlabelled, and which are spellings of one class."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from combemb_lib.checks import did_you_mean

INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # pasted in with text from the web
# What programs write for a missing value. "NA" and "none" are names: sodium, North America, no defect.
MISSING = re.compile(r"|-1(\.0*)?|\?|nan|null|<na>|#?n/a|#(ref|value|div/0|num|null)!|#name\?")
# What people call the images that they have not sorted yet, once all but letters and digits are removed.
PILE = re.compile(
    r"(0+|z+)?"  # puts the folder first or last
    r"((un|not)(label+ed|sorted|known|classified|categori[sz]ed|identified|assigned|annotated|tagged|named)"
    r"|no(label|class)s?|to(be)?(sort(ed)?|label(l?ed)?)|test(ing)?)"
    r"(set|data|images|imgs|photos|pictures|files)?"
)
PLAINLY_UNLABELLED = {"", "-1", "unlabelled", "unlabeled"}  # these need no notice
NAMES_IN_A_NOTICE = 10


class LabelWarning(UserWarning):
    """A name was taken to mean unlabelled, or several to mean one class."""


def tidy_name(text: str) -> str:
    """`text` with single plain spaces, none at its ends, and one encoding of accents."""
    return unicodedata.normalize("NFC", " ".join(INVISIBLE.sub("", text).split()))


def name_key(text: str) -> str:
    """Equal for the spellings of one class. Case counts only in a lone letter, for the sake of alphabets."""
    name = re.sub(r"(?<=[^_])[_ ]+(?=[^_])", " ", tidy_name(text))
    if len(name) == 1:
        return name
    # pandas writes 12 as 12.0 in a column with gaps, and Windows drops a folder's final full stop.
    return re.sub(r"^(\d+)\.0+$|(?<=\w)\.$", r"\1", unicodedata.normalize("NFKC", name).lower())


def means_unlabelled(text: str) -> bool:
    """Whether `text` is a missing value, a usual name of the unsorted pile, or a folder's path through such a pile."""
    return NameRule().means_unlabelled(text)


@dataclass(frozen=True)
class NameRule:
    """The rule with a user's exceptions.

    keep_names: names that are classes exactly as written, whatever they resemble.
    unlabelled: further names of the pile.
    """

    keep_names: Collection[str] = ()
    unlabelled: Collection[str] = ()

    def means_unlabelled(self, text: str) -> bool:
        if text in self.keep_names:
            return False
        folders = [part for part in text.split("/") if part not in self.keep_names]
        return (
            bool(MISSING.fullmatch(tidy_name(text).lower()))
            or any(PILE.fullmatch(re.sub(r"[\W_]", "", folder.lower())) for folder in folders)
            or any(f"/{name_key(pile)}/" in f"/{name_key(text)}/" for pile in self.unlabelled)
        )

    def number(self, names: Iterable[str], also: Iterable[str] = ()) -> tuple[np.ndarray, list[str]]:
        """One name a row as (labels, sorted class names). A class goes by its commonest spelling.

        also: names that get an id even if no row has them.
        """
        names = list(names)
        counts = Counter(names)
        counts.update(dict.fromkeys(also, 0))
        piles, spellings_of = self._piles(counts), defaultdict(list)
        for name in sorted(counts.keys() - piles, key=lambda name: (-counts[name], name != tidy_name(name), name)):
            kept = name in self.keep_names
            spellings_of[name if kept else name_key(name), kept].append(name)
        classes = sorted(spellings_of.values())
        if merged := [" = ".join(map(repr, spellings)) for spellings in classes if len(spellings) > 1]:
            _notify("Taken as one class", merged, "If they differ, rename one")
        ids = {name: position for position, spellings in enumerate(classes) for name in spellings}
        return np.array([ids.get(name, -1) for name in names], np.int64), [spellings[0] for spellings in classes]

    def without_piles(self, labels: np.ndarray, class_names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """For classes that come with ids. They are never merged: ImageNet has two called "crane"."""
        sizes = np.bincount(labels[labels >= 0], minlength=len(class_names))
        piles = self._piles({name: size for name, size in zip(class_names, sizes.tolist(), strict=True) if size})
        is_class = np.array([name not in piles for name in class_names], bool)
        new_ids = np.append(np.where(is_class, is_class.cumsum() - 1, -1), -1)
        return new_ids[labels], [name for name in class_names if name not in piles]

    def _piles(self, counts: dict[str, int]) -> set[str]:
        """The names that mean unlabelled. The user hears of those that she may have meant as classes."""
        for pile in self.unlabelled:
            if not any(f"/{name_key(pile)}/" in f"/{name_key(name)}/" for name in counts):
                raise ValueError(f"`unlabelled` names {pile!r}, which no row has. {did_you_mean(pile, counts)}")
        piles = set(filter(self.means_unlabelled, counts))
        guessed = [
            f"{name!r} ({counts[name]:,})"
            for name in sorted(piles)
            if tidy_name(name).lower() not in PLAINLY_UNLABELLED
            and PLAINLY_UNLABELLED.isdisjoint(name.lower().split("/"))
            and NameRule(self.keep_names).means_unlabelled(name)
        ]
        if guessed:
            _notify("Taken as unlabelled", guessed, "If that is a real class, rename it")
        return piles


def number_classes(names: Iterable[str], keep_names: Collection[str] = ()) -> tuple[np.ndarray, list[str]]:
    """One name a row as (labels, sorted class names), with -1 where the name means unlabelled."""
    return NameRule(keep_names).number(names)


def class_ids(class_names: Sequence[str], chosen: Iterable[int | str]) -> list[int]:
    """The ids of classes that a user chose by id or by name. A number that could mean two classes is refused."""
    ids = []
    for each in chosen:
        if not isinstance(each, str | Integral) or isinstance(each, bool):
            raise ValueError(f"Choose a class by its id or its name, not by {each!r}.")
        named = _classes_called(str(each), class_names)
        if not isinstance(each, str) and 0 <= each < len(class_names):
            if named and each not in named:
                raise ValueError(
                    f"{each} is ambiguous: it is the id of the class {class_names[each]!r}, and the name of another. "
                    f'Give names, in quotes, such as ["{class_names[named[0]]}"].'
                )
            named = [int(each)]
        if not named:
            advice = f"Ids run from 0 to {len(class_names) - 1}. {did_you_mean(each, class_names)}"
            raise ValueError(f"There is no class {each!r}. {advice}")
        if len(named) > 1:
            raise ValueError(f"The classes with the ids {named} are all called {each!r}. Give the id.")
        ids += named
    return ids


def _classes_called(text: str, class_names: Sequence[str]) -> list[int]:
    """The ids of the classes with exactly this name or, failing that, with another spelling of it."""
    for key in (str, name_key, lambda name: name.lstrip("0") if name.isdigit() else name):
        wanted = key(text)
        if found := [position for position, name in enumerate(class_names) if key(name) == wanted]:
            return found
    return []


def _notify(finding: str, items: list[str], advice: str) -> None:
    more = f", and {len(items) - NAMES_IN_A_NOTICE:,} more" if len(items) > NAMES_IN_A_NOTICE else ""
    listed = ", ".join(items[:NAMES_IN_A_NOTICE]) + more
    warnings.warn(f"{finding}: {listed}. {advice}, or list it in load_dataset's `keep_names`.", LabelWarning, 2)
