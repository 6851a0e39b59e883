import errno
import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from combemb_lib import storage
from combemb_lib.datasets import load_dataset
from combemb_lib.experiments import Config, run
from combemb_lib.methods import CombEmb
from combemb_lib.studies.snapshots import codeword_snapshot, tsne_snapshot
from tests.experiments.toy import blobs

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("COMBEMB_DATA", str(tmp_path / "cache"))
    return Config(dataset=blobs(), profile="smoke", device="cpu")


def forbid_training(monkeypatch):
    monkeypatch.setattr(torch.optim, "AdamW", lambda *_, **__: pytest.fail("trained again"))


def test_a_second_run_is_loaded_with_the_same_scores_and_model(config, monkeypatch):
    first = run(config)
    forbid_training(monkeypatch)
    second = run(config.replace(label="renamed", device="auto"))
    assert (first.loaded, second.loaded) == (False, True)
    assert second.scores == first.scores and second.record["label"] == "renamed"
    assert np.array_equal(second.model.encode(second.data.inputs), first.model.encode(first.data.inputs))
    assert {"settings", "version", "hardware", "seconds"} <= second.record.keys()


def test_both_tasks_share_one_training(config, monkeypatch):
    run(config)
    forbid_training(monkeypatch)
    given, estimated = (run(config.replace(task="discovery", count_given=given)) for given in (True, False))
    assert not given.loaded and not estimated.loaded
    assert given.scores["n_classes"] == 10 and given.curves["confusion"].sum() == len(given.split.unlabelled)


@pytest.mark.parametrize("change", [{"bits": 12}, {"seed": 1}, {"split": 1}, {"settings": {"temperature": 0.3}}])
def test_any_change_of_settings_is_another_run(config, change):
    assert run(config.replace(**change)).folder != run(config).folder


def test_data_counts_by_content_not_by_name(config, tmp_path):
    data = config.dataset
    np.savez(tmp_path / "a.npz", features=data.inputs, labels=data.labels)
    assert not run(config).loaded and run(config.replace(dataset=tmp_path / "a.npz")).loaded
    np.savez(tmp_path / "a.npz", features=data.inputs[::-1], labels=data.labels)
    assert not run(config.replace(dataset=tmp_path / "a.npz")).loaded


def test_a_raised_version_is_another_run(config, monkeypatch):
    run(config)
    monkeypatch.setattr(CombEmb, "version", CombEmb.version + 1)
    assert not run(config).loaded


def test_editing_a_loss_in_the_library_is_another_run(config, monkeypatch):
    run(config)
    monkeypatch.setattr("combemb_lib.combemb.losses.consistency_loss", lambda predicted, target: 0 * predicted.sum())
    assert not run(config).loaded


def test_hidden_labels_change_the_scores_but_never_the_model(config, monkeypatch):
    first = run(config)
    shuffled = first.data.labels.copy()
    shuffled[first.split.unlabelled] = np.random.default_rng(0).permutation(shuffled[first.split.unlabelled])
    forbid_training(monkeypatch)
    second = run(config.replace(dataset=replace(first.data, labels=shuffled), split=first.split))
    assert second.folder == first.folder and second.scores["map"] < first.scores["map"] - 0.2


def test_a_module_as_backbone_counts_by_its_weights(config):
    torch.manual_seed(0)
    module = torch.nn.Linear(16, 8)
    own = config.replace(settings={"backbone": module})
    first, second = run(own), run(own)
    assert second.loaded and np.array_equal(
        second.model.encode(own.dataset.inputs), first.model.encode(own.dataset.inputs)
    )
    torch.nn.init.normal_(module.weight)
    assert not run(own).loaded


def test_an_interrupted_run_resumes_to_the_same_result(config, monkeypatch, tmp_path):
    steps = []

    def interrupt(progress):
        if progress.history[-1]["stage"] == "main" and progress.history[-1]["step"] >= 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(config, interrupt)
    resumed = run(config, lambda progress: steps.append(progress.history[-1]))
    assert min(report["step"] for report in steps if report["stage"] == "main") >= 10
    monkeypatch.setenv("COMBEMB_DATA", str(tmp_path / "fresh"))
    assert resumed.scores == run(config).scores


@pytest.mark.parametrize("pattern", ["retrieval-*", "model*", "cost*", "*.safetensors"])
def test_truncated_files_are_made_again(config, pattern):
    first = run(config)
    for path in first.folder.glob(pattern):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    second = run(config)
    assert second.scores == first.scores and second.loaded == (pattern in ("model*", "cost*"))
    assert np.array_equal(second.model.encode(first.data.inputs), first.model.encode(first.data.inputs))
    assert run(config).loaded


def test_on_a_full_disk_the_result_is_returned_and_nothing_partial_stays(config, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    control = config.replace(method="features")
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="not cached.*Free some space"):
        patch.setattr(os, "fsync", full)
        result = run(control)
    assert result.scores["map"] > 0.5 and not list(result.folder.glob("*safetensors"))
    assert not run(control).loaded and run(control).loaded


def test_a_read_only_cache_serves_finished_runs_and_refuses_new_ones_before_training(config, monkeypatch):
    def read_only(*_, **__):  # permissions would not bind root, nor a folder on Windows
        raise OSError(errno.EROFS, "Read-only file system")

    run(config)
    forbid_training(monkeypatch)
    for writer in "open", "mkdir":
        monkeypatch.setattr(os, writer, read_only)
    assert run(config).model.bits == 24
    with pytest.raises(OSError, match="Read-only file system. Set COMBEMB_DATA"):
        run(config.replace(bits=12))


def _run_until_the_result_is_half_written(config):
    replace_file = Path.replace

    def die_instead(scratch, target):
        if target.name.startswith("retrieval"):
            scratch.write_bytes(scratch.read_bytes()[:100])
            os.kill(os.getpid(), signal.SIGKILL)
        return replace_file(scratch, target)

    Path.replace = die_instead
    run(config)


def _run_together(config, barrier, outcomes):
    barrier.wait()
    result = run(config)
    outcomes.put((result.loaded, result.scores["map"]))


@pytest.fixture
def processes():
    if "forkserver" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs POSIX signals and a fork server")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])  # one import of torch serves every child
    return context


def _in_cache(folder, function, *arguments):
    os.environ["COMBEMB_DATA"] = folder
    function(*arguments)


def test_a_process_killed_while_writing_loses_no_training(config, processes, monkeypatch):
    arguments = os.environ["COMBEMB_DATA"], _run_until_the_result_is_half_written, config
    (child := processes.Process(target=_in_cache, args=arguments)).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    forbid_training(monkeypatch)
    result = run(config)
    assert not result.loaded and not list(result.folder.glob(".*partial*"))


def test_two_processes_on_one_cache_compute_once(config, processes):
    barrier, outcomes = processes.Barrier(2), processes.Queue()
    arguments = os.environ["COMBEMB_DATA"], _run_together, config, barrier, outcomes
    children = [processes.Process(target=_in_cache, args=arguments) for _ in range(2)]
    for child in children:
        child.start()
    computed, loaded = sorted(outcomes.get(timeout=300) for _ in children)
    for child in children:
        child.join()
    assert (computed[0], loaded[0]) == (False, True) and computed[1] == loaded[1]


def test_a_result_file_of_format_version_1_is_served(config):
    control = config.replace(method="features")
    (path,) = run(control).folder.glob("retrieval-*")
    path.write_bytes((FIXTURES / "result-v1.safetensors").read_bytes())
    result = run(control)
    assert result.loaded and result.scores == storage.load(FIXTURES / "result-v1.safetensors", "result")["scores"]
    assert result.curves["recall"].shape == result.curves["precision"].shape and result.record["version"]


def test_another_process_finds_the_run_and_imports_no_notebook_package(config, tmp_path):
    np.savez(path := tmp_path / "a.npz", features=config.dataset.inputs, labels=config.dataset.labels)
    run(config)
    program = f"""
import sys
from combemb_lib.cli import command as cli
from combemb_lib.studies import retrieval as studies
from combemb_lib.experiments import Config, sweep
assert sweep([Config(dataset={str(path)!r}, profile="smoke")])["loaded"].all()
assert not {{"IPython", "ipywidgets", "jupytext", "nbformat", "papermill", "openTSNE", "dask"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_snapshots(config):
    result = run(config.replace(dataset=load_dataset((config.dataset.inputs, config.dataset.labels))))
    rows = result.split.unlabelled[result.data.labels[result.split.unlabelled] == 4]
    digits = result.model.encode(result.data.inputs[rows])
    commonest = [max(sorted(set(column)), key=list(column).count) for column in digits.T]
    assert codeword_snapshot(result)["codewords"][4].tolist() == commonest

    snapshot = tsne_snapshot({"A": result}, n_points=40)
    assert snapshot["coordinates"]["A"].shape == (40, 2) and set(snapshot["rows"]) <= set(result.split.unlabelled)
    with pytest.raises(ValueError, match="different images"):
        tsne_snapshot({"A": result, "B": run(config.replace(method="features", split=1))})
