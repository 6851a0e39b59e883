"""Checked downloads that leave either a whole data set or none of it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from combemb_lib.locations import data_dir


@dataclass(frozen=True)
class Archive:
    """An official download, and the folder that it unpacks to."""

    url: str
    md5: str
    folder: str

    @property
    def filename(self) -> str:
        return self.url.partition("?")[0].rpartition("/")[2]

    def fetch(self) -> Path:
        """The unpacked folder in the data folder. An archive that is already there is used instead of a download."""
        target, archive = data_dir() / self.folder, data_dir() / self.filename

        def unpack(scratch: Path) -> None:
            from torchvision.datasets.utils import check_md5, extract_archive

            if not archive.exists():
                _download(self.url, self.md5, scratch / self.filename).replace(archive)
            elif not check_md5(str(archive), self.md5):
                raise ValueError(f"{archive} is incomplete or altered (its MD5 is not {self.md5}). Delete it.")
            extract_archive(archive, scratch)

        by_hand = f"get {self.url} elsewhere and put it at {archive}, or its unpacked folder at {target}"
        return _make_once(target, unpack, by_hand)


@dataclass(frozen=True)
class LooseFiles:
    """Official files that are downloaded one by one from below `url`, and the folder that they go to."""

    url: str
    md5_of: dict[str, str]
    folder: str

    def fetch(self) -> Path:
        """The folder of the files, in the data folder."""

        def download(scratch: Path) -> None:
            for name, md5 in self.md5_of.items():
                _download(f"{self.url}/{name}", md5, scratch / self.folder / name)

        target = data_dir() / self.folder
        return _make_once(target, download, f"get {', '.join(self.md5_of)} from {self.url} and put them in {target}")


def _make_once(target: Path, make: Callable[[Path], None], by_hand: str) -> Path:
    """Unless `target` exists, `make` builds a folder of its name inside a scratch folder, and that is moved there."""
    if target.is_dir():
        return target
    scratch = target.with_name(f".{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            if target.is_dir():  # another process fetched it while this one waited
                return target
            shutil.rmtree(scratch, ignore_errors=True)  # left by a killed process
            try:
                make(scratch)
                (scratch / target.name).replace(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except (OSError, HTTPException) as error:
        raise OSError(
            f"Cannot fetch {target.name}: {error}. If you are offline, {by_hand}. If that disk is full or read-only, "
            "set COMBEMB_DATA to another folder."
        ) from error
    return target


def _download(url: str, md5: str, file: Path) -> Path:
    from torchvision.datasets.utils import download_url

    try:
        download_url(url, file.parent, file.name, md5)
    except RuntimeError as error:
        raise OSError("the download was cut short, or is not the official file") from error
    return file
