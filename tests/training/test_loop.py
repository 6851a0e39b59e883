import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib import CombEmb, CombEmbPlus
from combemb_lib.training import Batches, batches, loop
from combemb_lib.training.step import Step

rng = np.random.default_rng(0)
IMAGES = rng.integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
LABELS = np.where(np.arange(60) < 30, np.arange(60) % 5, -1)
METHODS = [CombEmb(steps=16, batch_size=16), CombEmbPlus(backbone="small", steps=16, rounds=2, batch_size=16)]


def fitted(model, **options):
    return type(model)(**model.get_params()).fit(IMAGES, LABELS, **options)


def stop_at(report, steps_seen):
    def callback(progress):
        steps_seen.append(progress.step)
        if len(steps_seen) == report:
            raise KeyboardInterrupt

    return callback


@pytest.mark.parametrize("model", METHODS)
@pytest.mark.parametrize("report", [1, 11])
def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path, model, report):
    whole, steps_seen = fitted(model), []
    with pytest.raises(KeyboardInterrupt):
        fitted(model, callback=stop_at(report, steps_seen), checkpoint_dir=tmp_path)
    resumed = fitted(model, callback=stop_at(None, steps_seen), checkpoint_dir=tmp_path)
    np.testing.assert_array_equal(resumed.transform(IMAGES), whole.transform(IMAGES))
    assert resumed.history_ == whole.history_
    assert steps_seen == [row["step"] for row in whole.history_]  # no step ran twice
    assert not list(tmp_path.iterdir())


def test_a_fit_that_dies_inside_a_step_resumes_from_its_last_checkpoint(tmp_path, monkeypatch):
    whole, original, calls = fitted(METHODS[0]), Step.update, []

    def update(*arguments):
        original(*arguments)
        calls.append(1)
        if len(calls) == 9:
            raise MemoryError

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Step, "update", update)
    with pytest.raises(MemoryError):
        fitted(METHODS[0], checkpoint_dir=tmp_path)
    np.testing.assert_array_equal(
        fitted(METHODS[0], checkpoint_dir=tmp_path).transform(IMAGES), whole.transform(IMAGES)
    )
    assert len(calls) == len(whole.history_) + 1


def test_an_interrupt_inside_a_step_loses_no_step(tmp_path, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    model = CombEmb(steps=200, batch_size=16)
    whole, original, calls = fitted(model), Step.update, []

    def update(*arguments):
        calls.append(1)
        if len(calls) in (11, 168):  # in each stage, between two reports
            signal.raise_signal(signal.SIGINT)
        original(*arguments)

    monkeypatch.setattr(Step, "update", update)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            fitted(model, checkpoint_dir=tmp_path)
    np.testing.assert_array_equal(fitted(model, checkpoint_dir=tmp_path).transform(IMAGES), whole.transform(IMAGES))
    assert len(calls) == sum({row["stage"]: row["step"] for row in whole.history_}.values())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_drawn_seed_is_kept_on_resuming(tmp_path):
    model = CombEmb(steps=16, batch_size=16, random_state=None)
    with pytest.raises(KeyboardInterrupt):
        fitted(model, callback=stop_at(9, []), checkpoint_dir=tmp_path)
    resumed = fitted(model, checkpoint_dir=tmp_path)
    assert resumed.history_ == fitted(model.set_params(random_state=resumed.seed_)).history_


def test_an_edited_loss_does_not_resume(tmp_path):
    def weighted(weight):
        class Mine(CombEmb):
            def _terms(self, batch, first, second):
                return super()._terms(batch, first, second) | {"own": weight * first.scores.mean()}

        return Mine(steps=16, batch_size=16)

    with pytest.raises(KeyboardInterrupt):
        fitted(weighted(1), callback=stop_at(9, []), checkpoint_dir=tmp_path)
    assert fitted(weighted(2), checkpoint_dir=tmp_path).history_ == fitted(weighted(2)).history_


def test_simclr_has_its_own_batch_size_and_an_edited_recipe_trains_afresh(monkeypatch):
    def simclr_steps(**settings):
        seen = []
        fitted(CombEmb(steps=1, simclr_epochs=2, **settings), callback=seen.append)
        return sum(progress.stage == "simclr" for progress in seen)

    assert [simclr_steps(simclr_batch_size=20), simclr_steps(simclr_batch_size=20)] == [6, 0]
    monkeypatch.setattr("combemb_lib.training.simclr.TEMPERATURE", 0.5)
    assert simclr_steps(simclr_batch_size=20) == 6
    monkeypatch.setattr(Step, "update", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(torch.OutOfMemoryError, match="Lower simclr_batch_size"):
        simclr_steps()


def test_damaged_and_foreign_checkpoints_are_not_used(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fitted(METHODS[0], callback=stop_at(9, []), checkpoint_dir=tmp_path)
    other = CombEmb(steps=16, batch_size=16, temperature=0.5)
    assert fitted(other, checkpoint_dir=tmp_path).history_ == fitted(other).history_
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-50])
    with pytest.warns(UserWarning, match="damaged"):
        assert fitted(METHODS[0], checkpoint_dir=tmp_path).history_ == fitted(METHODS[0]).history_


def test_streaming_trains_the_same_model(monkeypatch):
    resident = fitted(METHODS[0])
    monkeypatch.setattr(batches, "fits_on_device", lambda *_: False)
    assert fitted(METHODS[0]).history_ == resident.history_


def test_a_non_finite_loss_stops_training():
    with pytest.raises(FloatingPointError, match="not finite.*learning_rate"):
        CombEmb(steps=20, learning_rate=1e30).fit(IMAGES, LABELS)


def test_fitting_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    fitted(METHODS[0])
    assert torch.equal(before, torch.get_rng_state())


@given(st.integers(0, 30), st.integers(2, 30), st.integers(2, 40), st.sampled_from([0.5, 0.1, None]))
def test_batches_keep_their_shape_and_visit_every_row(n_labelled, n_unlabelled, size, share):
    labels = np.random.default_rng(0).permutation([*range(n_labelled), *[-1] * n_unlabelled])
    rows = np.arange(len(labels), dtype=np.float32)[:, None]
    source = Batches(rows, labels, lambda x: x, size=size, labelled_share=share, device=torch.device("cpu"))
    visited = set()
    for step in range(30):
        source.load(step, 0)
        batch = source.make()
        assert batch.views[1][:, 0].tolist() == batch.rows.tolist() and len(batch.rows) == min(size, len(labels))
        assert labels[batch.rows].tolist() == batch.labels.tolist() + [-1] * (len(batch.rows) - source.n_labelled)
        visited.update(batch.rows.tolist())
    assert len(visited) == len(labels)
