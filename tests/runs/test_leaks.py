"""Test subjects and held-out lights stay unseen."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import skimage.data
import torch
from PIL import Image
from support import FIXTURES, offering, write_labelled_portraits, write_photos, write_yale

import relightlab
from relightlab import RelightError
from relightlab.data import write_image
from relightlab.data.leakage import as_digests, exposure_to, find_leak, find_photo_leak
from relightlab.data.splits import Splits
from relightlab.runs.provenance import seen_by
from relightlab_datasets import Folder, Photos, YaleB
from relightlab_portrait import FittedPortraits
from relightlab_stage import VirtualStage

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
        RelightError,
        match=f"trained on {tested}, who is in the test split. Take their images out.* is holiday",
    ):
        cycle_with_a_frame_of(tested)


def export(cli, folder, seed=0):
    assert cli("data", "render", f"data.seed={seed}", "--preset", "smoke", "-o", folder)[0] == 0
    return ["data.type=folder", f"data.root={folder}", "data.check=false"]


def test_reading_the_same_files_otherwise_hides_no_leak(cli):
    faces = export(cli, "faces")
    parent = run(*faces)
    child = [f"model.encoder.init_from={parent.path}", "data.encoding=srgb"]
    with pytest.raises(RelightError, match="trained on s000, who is in the test split"):
        run(*faces, *child, "data.test=[s000]")
    with pytest.raises(RelightError, match="validated on s001, who is in the test split"):
        run(*faces, *child, "data.test=[s001]", "data.val=[s002]")
    Path(shutil.copytree("faces", "moved"), "s000").rename("moved/anna")
    manifest = Path("moved/capture.yaml")
    manifest.write_text(manifest.read_text().replace("s000", "anna"))
    moved = ["data.root=moved", "data.encoding=srgb", "data.test=[anna]"]
    assert relightlab.evaluate(parent, moved)["seen_in_training"] == ["anna"]
    assert "leak" not in relightlab.evaluate(parent, ["data.encoding=srgb"])

    record = json.loads((parent.path / "run.json").read_text())
    released = ("split", "data", "population", "held_out_lights", "subjects")
    record["seen"] = [{key: one[key] for key in released} for one in record["seen"]]
    (parent.path / "run.json").write_text(json.dumps(record))
    with pytest.raises(RelightError, match="trained on s000"):
        run(*faces, *child, "data.test=[s000]")
    assert "leak" not in relightlab.evaluate(parent.path, [*export(cli, "others", 1), "data.test=[s000]"])


def folder_splits(root, **settings):
    return Splits(Folder(Folder.Config(root=Path(root).absolute(), size=16, check=False, **settings)))


def test_a_black_frame_is_nobodys_and_a_pushed_run_still_knows_its_files(cli):
    export(cli, "faces")
    for subject in ("s000", "s002"):
        write_image(min(Path("faces", subject).rglob("*[0-9].exr")), torch.zeros(3, 32, 32))
    Image.new("RGB", (32, 32)).save(write_photos(Path("photos")) / "black.png")
    seen = [
        as_digests(exposure_to(folder_splits("faces"), "train")),
        exposure_to(Splits(Photos(Photos.Config(root=Path("photos"), size=16))), "train"),
    ]
    shutil.copytree("faces", "moved")
    found = find_leak(seen, folder_splits("moved", encoding="srgb", test=["s000", "s002"]), "test")
    assert found.subjects == ["s000"]


@pytest.mark.parametrize(("name", "shrink"), [("a.png", 1), ("a.jpg", 2)])
def test_a_scored_frame_is_known_among_photos_in_any_format(name, shrink):
    root, photos = write_yale(Path("faces")), write_photos(Path("photos"))
    frame = root / "yaleB09" / "yaleB09_P00A+035E+15.pgm"
    Image.fromarray(skimage.data.camera()[60:252, 150:318]).save(frame)

    def leak():
        seen = exposure_to(Splits(Photos(Photos.Config(root=photos, size=16))), "train")
        return find_leak([seen], Splits(YaleB(YaleB.Config(root=root, size=16))), "test")

    assert leak() is None
    Image.open(frame).reduce(shrink).convert("RGB").save(photos / name, quality=85)
    assert leak() == (["yaleB09"], "trained on yaleB09, who is in the test split", name)


def test_a_rendered_frame_that_has_no_file_is_known_among_photos():
    stage, photos = Splits(VirtualStage(VirtualStage.Config(subjects=3, lights=8, size=32))), Path("photos")
    frames = stage["test"][0].frames()
    write_image(write_photos(photos) / "a.png", frames.images[frames.lights[:, 2].argmax()])
    seen = exposure_to(Splits(Photos(Photos.Config(root=photos, size=16))), "train")
    assert find_leak([seen], stage, "test").subjects == ["s002"]
    assert find_leak([seen], stage, "val") is None


def test_score_photos_marks_a_training_subject(cli, trained, domes):
    line = [*domes, "data.size=32", "--box", "0,0,32,32", "--json"]
    assert "leak" not in json.loads(cli("score-photos", trained.path, *line)[1])
    status, out, err = cli("score-photos", trained.path, *line, "data.val=[yaleB01]")
    assert status == 0 and json.loads(out)["seen_in_training"] == ["yaleB01"]
    assert "trained on yaleB01, who is in the val split" in " ".join(err.split())
    frames = Path(domes[1].removeprefix("data.root="))
    Path("frames").mkdir()
    for subject in ("yaleB01", "yaleB09"):
        shutil.copy(frames / subject / f"{subject}_P00A+000E+00.pgm", f"frames/{subject}.png")
    scores = relightlab.score_photos(relightlab.load(trained), portraits="frames")
    assert scores["seen_in_training"] == [str(Path("frames/yaleB01.png"))]


def test_a_row_is_not_ranked_on_the_portraits_that_it_trained_on(domes):
    face = Image.fromarray(skimage.data.astronaut()[:256, 96:352]).reduce(2)
    face.save(write_photos(Path("photos")) / "her.png")
    Path("portraits").mkdir()
    face.save("portraits/a.jpg", quality=90)
    rows = [
        {"experiment": "cycle", "overrides": ["train.sources.wild.data.root=photos"]},
        {"experiment": "ours_l1"},
    ]
    scoring = {"photos": {"photos": {"portraits": "portraits", "captures": False}}}
    Path("sweep.yaml").write_text(json.dumps({"experiments": rows, "score_on": scoring}))
    settings = [*BRIEF, *domes, "data.augment.backdrop=0"]
    [comparison] = relightlab.sweep("sweep.yaml", settings, out="out", preset="smoke").comparisons.values()
    text = " ".join(str(comparison).split())
    assert "cycle is not ranked on photos: it was trained on 1 of the 1 scored photos" in text
    assert text.count("is not ranked") == 1


def test_a_labelled_portrait_is_known_by_the_photo_that_it_was_cropped_from():
    labels = write_labelled_portraits(Path("labels"), 1)
    (labels / ".originals").mkdir()
    for path in ("labels/.originals/s000.png", "her.jpg"):
        Image.fromarray(skimage.data.astronaut()).save(path)
    data = Splits(FittedPortraits(FittedPortraits.Config(root=labels, size=16, lights=3)))
    photos = [Path("her.jpg"), labels / "s000.jpg", write_photos(Path("photos")) / "0.png"]
    found = find_photo_leak([exposure_to(data, "train")], photos)
    assert found.subjects == [str(path) for path in photos[:2]]


@pytest.mark.parametrize("name", ["portrait", "field"])
def test_the_pretrained_models_know_who_of_the_london_set_trained_them(name, real_data):
    photos = sorted((real_data / "london" / "smiling").iterdir())[:12]
    found = find_photo_leak(seen_by(relightlab.Run(f"pretrained:{name}")), photos)
    assert found.subjects == [str(path) for path in photos if path.stem[-1] not in "123"]
