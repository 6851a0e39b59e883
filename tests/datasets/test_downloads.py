import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from combemb_lib.datasets import downloads
from combemb_lib.datasets.downloads import Archive, LooseFiles


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content[: self.server.cut])


@pytest.fixture(params=["gztar", "zip"])
def served(tmp_path, monkeypatch, request):
    """(a local server, the archive that it serves)"""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "file.txt").write_text("whole")
    packed = Path(shutil.make_archive(tmp_path / "set", request.param, tmp_path, "set"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.cut = packed.read_bytes(), None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{packed.name}?download=1"
        yield server, Archive(url, hashlib.md5(server.content).hexdigest(), "set")
        server.shutdown()


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_simultaneous_fetches_download_once(served, data_folder, monkeypatch):
    _, archive = served
    calls, download = [], downloads._download
    monkeypatch.setattr(downloads, "_download", lambda *args: calls.append(args) or download(*args))
    (data_folder / ".set.partial" / "set").mkdir(parents=True)  # as a killed process leaves it
    (data_folder / ".set.partial" / "set" / "half.txt").touch()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(Archive.fetch, [archive] * 3)) == {data_folder / "set"}
    assert (len(calls), visible(data_folder / "set")) == (1, ["file.txt"])
    assert visible(data_folder) == ["set", archive.filename]


def test_loose_files_arrive_all_together_or_not_at_all(served, data_folder):
    server, archive = served
    url = f"http://127.0.0.1:{server.server_port}"
    with pytest.raises(OSError, match="not the official file.*get a.gz, b.gz from"):
        LooseFiles(url, {"a.gz": archive.md5, "b.gz": "0" * 32}, "set").fetch()
    assert visible(data_folder) == []
    assert visible(LooseFiles(url, {"a.gz": archive.md5, "b.gz": archive.md5}, "set").fetch()) == ["a.gz", "b.gz"]


def test_a_cut_or_wrong_download_leaves_nothing(served, data_folder):
    server, archive = served
    with pytest.raises(OSError, match="not the official file"):
        replace(archive, md5="0" * 32).fetch()
    server.cut = 40
    with pytest.raises(OSError, match="cut short"):
        archive.fetch()
    assert visible(data_folder) == []
    server.cut = None
    assert (archive.fetch() / "file.txt").read_text() == "whole"


def test_offline_the_error_says_where_to_put_the_file_and_that_works(served, data_folder):
    server, archive = served
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match="offline") as failure:
        archive.fetch()
    assert str(data_folder / archive.filename) in str(failure.value)
    (data_folder / archive.filename).write_bytes(server.content[:-1])
    with pytest.raises(ValueError, match="incomplete or altered"):
        archive.fetch()
    (data_folder / archive.filename).write_bytes(server.content)
    assert (archive.fetch() / "file.txt").read_text() == "whole"


def test_a_disk_that_fills_while_unpacking_keeps_the_download(served, data_folder, monkeypatch):
    def fill(archive, folder):
        (folder / "set").mkdir()
        raise OSError(28, "No space left on device")

    server, archive = served
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space.*COMBEMB_DATA"):
        patch.setattr("torchvision.datasets.utils.extract_archive", fill)
        archive.fetch()
    assert visible(data_folder) == [archive.filename]
    server.cut = 0
    assert archive.fetch().is_dir()
