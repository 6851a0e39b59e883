"""Checked downloads that leave either a whole data set or none of it."""

import shutil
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
        from torchvision.datasets.utils import check_md5, extract_archive

        root = data_dir()
        target, archive, scratch = root / self.folder, root / self.filename, root / f".{self.folder}.partial"
        if target.is_dir():
            return target
        try:
            root.mkdir(parents=True, exist_ok=True)
            with FileLock(root / f".{self.folder}.lock"):
                if target.is_dir():  # another process fetched it while this one waited
                    return target
                shutil.rmtree(scratch, ignore_errors=True)  # left by a killed process
                try:
                    if not archive.exists():
                        self._download(scratch).replace(archive)
                    elif not check_md5(str(archive), self.md5):
                        raise ValueError(f"{archive} is incomplete or altered (its MD5 is not {self.md5}). Delete it.")
                    extract_archive(archive, scratch)
                    (scratch / self.folder).replace(target)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
        except (OSError, HTTPException) as error:
            raise OSError(
                f"Cannot fetch {self.filename}: {error}. If you are offline, get {self.url} elsewhere and put it at "
                f"{archive}, or its unpacked folder at {target}. If that disk is full or read-only, set COMBEMB_DATA "
                "to another folder."
            ) from error
        return target

    def _download(self, folder: Path) -> Path:
        from torchvision.datasets.utils import download_url

        try:
            download_url(self.url, folder, self.filename, self.md5)
        except RuntimeError as error:
            raise OSError("the download was cut short, or is not the official file") from error
        return folder / self.filename
