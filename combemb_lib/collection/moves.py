"""Follow a collection's files between sessions: which came, went or moved, and where an old path leads now."""

import os
import warnings
from functools import cached_property

from xxhash import xxh3_128_hexdigest

from combemb_lib.collection.catalogue import LABEL, Catalogue, counted
from combemb_lib.datasets.images import ImageFiles
from combemb_lib.storage import StrPath


def notice_moves(catalogue: Catalogue, sheet: str | None) -> list[str]:
    """Remember the files as they are now, and say what has changed since they were last seen.

    A decision outranks an image's folder, until she moves the image to another class that the collection already
    had: a folder that is merely renamed undoes no correction. If the source is a sheet, named `sheet`, any newly
    typed label counts.
    """
    store, given = catalogue.store, f"given labels in {sheet}" if sheet else "given labels"
    images = catalogue.images_of(catalogue.row_of_file.tolist())
    listing = xxh3_128_hexdigest("\0".join([*catalogue.paths, *images, *catalogue.file_labels]).encode())
    if store.note("listing") == listing:
        return []
    with store.transaction():
        before, places = store.note(given, {}), store.note("places", {})
        now, decided = dict(zip(catalogue.images, catalogue.given, strict=True)), store.decisions[LABEL]
        differ = {image: label for image, label in now.items() if before.get(image, label) != label}
        classes = {*before.values(), *decided.values()}
        followed = {
            image: label
            for image, label in differ.items()
            if image not in decided or (label and (sheet or label in classes))
        }
        overruled = {image: label for image, label in followed.items() if decided.get(image, label) != label}
        catalogue.relabel(f"followed the source's new labels for {counted(len(overruled))}", overruled)
        moved = {image for path, image in zip(catalogue.paths, images, strict=True) if places.get(path) != image}
        counts = {
            "added": len(now.keys() - before.keys()),
            "moved or renamed": len(moved & before.keys()),
            "gone (their decisions are kept, should they return)": len(before.keys() - now.keys()),
            "relabelled at the source": sum(map(bool, followed.values())),
            "no longer labelled at the source": sum(not label for label in followed.values()),
        }
        store.set_note("listing", listing)
        store.set_note(given, now)
        store.set_note("places", places | dict(zip(catalogue.paths, images, strict=True)))
    if not before or not any(counts.values()):
        return []
    news = "Since last time: " + ", ".join(f"{counted(count)} {what}" for what, count in counts.items() if count) + "."
    if "" in followed.values() or any(decided.get(image, before[image]) for image in before.keys() - now.keys()):
        warnings.warn(news, stacklevel=3)  # labels have left the collection
    return [news]


class Finder:
    """Finds the collection's file for a path, which may be one that the file had earlier, or a copy's."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def __call__(self, path: StrPath) -> int | None:
        catalogue, typed = self.catalogue, os.path.expanduser(path)
        for spelling in os.path.abspath(typed), os.path.join(catalogue.folder, os.path.normpath(typed)):
            if spelling in catalogue.file_at:
                return catalogue.file_at[spelling]
        if os.path.isfile(typed):
            return catalogue.file_at.get(os.path.realpath(typed), self._file_of(ImageFiles([typed]).keys[0]))
        return self._file_of(self._places.get(os.path.abspath(typed), ""))

    def after_a_move(self, paths: list[str]) -> dict[str, int | None]:
        """The files of a sheet's `paths`. If none is found, the whole folder may have moved before it was ever seen."""
        found = {path: self(path) for path in paths}
        if any(file is not None for file in found.values()):
            return found
        at = {self.catalogue.relative(file): file for file in range(len(self.catalogue.paths))}
        for path in paths:
            parts = path.replace("\\", "/").split("/")
            tails = ("/".join(parts[start:]) for start in range(len(parts)))
            found[path] = next((at[tail] for tail in tails if tail in at and not os.path.exists(path)), None)
        return found

    @cached_property
    def _places(self) -> dict[str, str]:
        return self.catalogue.store.note("places", {})

    def _file_of(self, image: str) -> int | None:
        row = self.catalogue.row_of.get(image)
        return None if row is None else int(self.catalogue.files[row])
