"""Test subjects and held-out lights stay unseen."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import FIXTURES, offering, write_photos, write_yale

import relightlab
from relightlab import RelightError

BRIEF = ["train.steps=1", "eval.max_pairs=2", "eval.metrics.lpips=null"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*overrides, out=None):
    return relightlab.run("ours_l1", [*BRIEF, *overrides], preset="smoke", out=out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["data.test=[yaleB01]"], "trained on yaleB01, who is in the test split"),
        (["data.val=[yaleB02]"], "trained on yaleB02, who is in the val split"),
        (["data.test=[yaleB04]", "data.val=[yaleB09]"], "validated on yaleB04, who is in the test split"),
        (["data.hold_out_lights=true"], "trained on the lights"),
    ],
)
def test_a_parent_that_saw_what_is_scored_is_refused(trained, domes, change, message):
    with pytest.raises(RelightError, match=f"model.encoder.init_from .* {message}"):
        run(*domes, *change, f"model.encoder.init_from={trained.path}")
    assert not Path("runs").exists()


def test_a_grandparent_counts_after_it_is_gone(trained, domes):
    parent = run(f"model.encoder.init_from={shutil.copytree(trained.path, 'first')}")  # on the virtual stage
    shutil.rmtree("first")
    assert run(*domes, f"model.encoder.init_from={parent.path}").finished
    with pytest.raises(RelightError, match="trained on yaleB01"):
        run(*domes, "data.test=[yaleB01]", f"model.encoder.init_from={parent.path}")


def test_a_teacher_that_a_loss_names_counts(trained, domes):
    class Distil(relightlab.Loss):
        name = "distil"

        @dataclass
        class Config:
            teacher: Path

        def forward(self, prediction, target, mask):
            return (prediction - target).abs().mean((1, 2, 3))

    settings = [*BRIEF, *domes, "losses.image.type=distil", f"losses.image.teacher={trained.path}"]
    with pytest.raises(RelightError, match=r"losses\.image\.teacher is .* trained on yaleB01"):
        relightlab.run(
            "ours_l1", [*settings, "data.test=[yaleB01]"], preset="smoke", plugins=[offering(Distil)]
        )


def test_a_parent_of_format_1_counts():
    released = FIXTURES / "run_v1"
    with pytest.raises(RelightError, match="trained on s000"):
        relightlab.run(released / "config.yaml", ["data.test=[s000]", f"model.encoder.init_from={released}"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["train.data.val=[yaleB09]", "train.data.test=[yaleB04]"], "validated on yaleB09"),
        (["train.data.train=[yaleB01,yaleB09]"], "trained on yaleB09"),
        (["data.hold_out_lights=true", "train.data.hold_out_lights=false"], "trained on the lights"),
    ],
)
def test_other_training_data_may_be_no_copy_of_what_is_scored(domes, change, message):
    with pytest.raises(RelightError, match=message):
        run(*domes, "train.data.type=yale_b", f"train.data.root={write_yale(Path('copy'))}", *change)


def test_people_are_known_by_their_pictures_and_not_by_name_alone(cli):
    for seed in (0, 1):
        assert cli("data", "render", f"data.seed={seed}", "--preset", "smoke", "-o", f"seed{seed}")[0] == 0
    shutil.copytree("seed0/s002", "seed1/renamed")  # the test subject of seed 0
    other = ["train.data.type=folder", "train.data.val=[s001]"]
    with pytest.raises(RelightError, match="trained on s002"):  # an export of the scored data
        run(*other, "train.data.root=seed0", "train.data.train=[s002]")
    assert run(*other, "train.data.root=seed1", "train.data.train=[s002]").finished
    with pytest.raises(RelightError, match="trained on s002"):
        run(
            "data.type=folder",
            "data.root=seed0",
            *other,
            "train.data.root=seed1",
            "train.data.train=[renamed]",
        )


def test_a_score_on_seen_subjects_is_marked_and_never_ranked(trained, domes):
    split = ["data.test=[yaleB01]", "eval.max_pairs=2", "eval.metrics.lpips=null"]
    assert relightlab.evaluate(trained, split, out="seen")["seen_in_training"] == ["yaleB01"]
    fair = [relightlab.run(name, [*domes, *split], preset="smoke") for name in ("copy_input", "mean_face")]
    comparison = relightlab.compare(["seen", *fair])
    assert comparison.rows[-1].label == "ours_dssim (leak)"
    for metric in comparison.metrics:
        assert comparison.rows[-1] not in comparison.best(metric)
    assert "trained on yaleB01" in " ".join(str(comparison).split())


@pytest.mark.parametrize("kind", ["yale_b", "folder"])
def test_a_scored_frame_may_not_be_among_the_unlabelled_photos(kind, cli):
    if kind == "yale_b":
        root, trained_on, tested, frames = write_yale(Path("faces")), "yaleB01", "yaleB09", "*E+00.pgm"
    else:
        assert cli("data", "render", "--preset", "smoke", "-o", "faces")[0] == 0
        root, trained_on, tested, frames = Path("faces"), "s000", "s002", "*[0-9].exr"
    photos = write_photos(Path("photos"))
    settings = [*BRIEF, f"data.type={kind}", "data.root=faces", "data.augment.backdrop=0"]

    def cycle_with_a_frame_of(subject):
        frame = min((root / subject).rglob(frames))
        shutil.copy(frame, photos / f"holiday{frame.suffix}")
        return relightlab.run("cycle", [*settings, "train.sources.wild.data.root=photos"], preset="smoke")

    assert cycle_with_a_frame_of(trained_on).finished
    with pytest.raises(
        RelightError, match=f"trained on {tested}, who is in the test split. Take their pictures out"
    ):
        cycle_with_a_frame_of(tested)
