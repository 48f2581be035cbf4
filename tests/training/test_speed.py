"""The fast paths give what the plain ones give, and repeat no work. Their speed is for tests/benchmarks."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from plain_loop import PlainLoop

import relightlab
from relightlab.config.experiment import load_experiment
from relightlab.data.pairs import scoring_batch
from relightlab.evaluation.images import SAMPLE_PAIRS, PairImages
from relightlab.registry import Registry
from relightlab.training.run import assemble
from relightlab.training.step import TrainingStep
from relightlab_losses.perceptual import Lpips


def set_up(experiment, overrides):
    registry = Registry()
    (stage,), _, _ = assemble(load_experiment(experiment, overrides, registry, "smoke"), registry)
    stage.initialise()
    return stage


@pytest.mark.parametrize("experiment", ["ours_dssim", "pix2pix_dssim"])
def test_the_default_step_has_the_plain_loops_gradients(domes, experiment):
    settings = [*domes, "train.precision=float32", "train.batch_size=8", "eval.metrics.lpips=null"]
    plain, stage = PlainLoop(experiment, settings, "smoke"), set_up(experiment, settings)
    *_, expected = plain.gradients(5)
    losses, _ = TrainingStep(stage).backward(
        5, 0, [stage.batches(5, places) for places in stage.micro_batches]
    )
    assert {name: losses[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    ours, theirs = (
        torch.cat([w.grad.flatten() for w in one.model.parameters()]) for one in (stage, plain.stage)
    )
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # the cache holds frames in half precision
    assert all(weight.is_contiguous() for weight in plain.stage.model.parameters())
    assert not all(weight.is_contiguous() for weight in stage.model.parameters())


@pytest.mark.parametrize("experiment", ["ours_dssim", "dpr"])  # the second has opaque layers
@pytest.mark.parametrize("limit", [None, 23])
def test_scoring_encodes_each_source_once_and_scores_as_pair_by_pair(domes, experiment, limit):
    stage, encoded = set_up(experiment, [*domes, "eval.metrics.lpips=null"]), []
    stage.model.encoder.register_forward_pre_hook(lambda _, given: encoded.extend(given[0]["source_image"]))
    scores = stage.validator.score(stage.data, "train", limit)
    assert (
        len(encoded) == len({(entry.path, source) for entry, source, _ in scores.pairs}) < len(scores.pairs)
    )
    for pair, value in zip(scores.pairs, scores.values["l1"], strict=True):
        batch = scoring_batch([pair], stage.data.dataset.config)
        relit = stage.model.relight(
            *(batch.inputs[n] for n in ("source_image", "target_light", "source_light"))
        )
        assert (relit.clamp(0, 1) - batch.guidance["image"]).abs().mean() == pytest.approx(value, abs=1e-5)


def test_lpips_looks_at_each_target_once(domes, trained, monkeypatch):
    seen, features = [], Lpips.features

    def counting(self, pictures, mask):
        seen.append(len(pictures))
        return features(self, pictures, mask)

    monkeypatch.setattr(Lpips, "features", counting)
    monkeypatch.setattr("relightlab.evaluation.measurement._PIXELS_PER_BATCH", 10 * 32 * 32)
    scores = relightlab.evaluate(trained, ["eval.max_pairs=null"])
    if scores["lpips"] is None:
        pytest.skip(scores["missing"]["lpips"])
    assert scores["pairs"] == 36 and sum(seen) == 36 + 9


def test_listeners_stored_samples_and_the_report_share_one_render(domes, tmp_path, monkeypatch):
    counts, render = [], PairImages._render
    monkeypatch.setattr(
        PairImages, "_render", lambda self, pairs: counts.append(len(pairs)) or render(self, pairs)
    )
    settings = [*domes, "eval={splits: [test], max_pairs: null, metrics: {lpips: null}}"]
    relightlab.run("copy_input", settings, preset="smoke", out=tmp_path)
    assert counts.count(SAMPLE_PAIRS) == 1


def test_making_batches_leaves_the_number_of_threads_as_it_was(domes, three_threads):
    with set_up("ours_dssim", [*domes, "eval.metrics.lpips=null"]).loading(range(2)) as batches:
        assert [torch.get_num_threads() for _ in batches] == [3, 3]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 3
