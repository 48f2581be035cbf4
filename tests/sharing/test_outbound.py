"""Nothing private is in anything that is made to leave the machine. W&B runs offline, and is read back."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
import wandb
from PIL import Image
from support import blotches, offering

import relightlab
from relightlab.runs.anonymous import write_anonymous
from relightlab.runs.redacted import Redaction
from relightlab_datasets.folder import Folder
from relightlab_losses.pixel import L1

PEOPLE = ("Anna Abel", "Bodo_Berg", "carla", "dimitri", "erna", "fritz")
PRIVATE = ("anna", "bodo", "carla", "dimitri", "fritz", "birthday", "sitting", "greta")
PRIVATE += ("sk-81f3", "hunter2", "example.test", "open-sesame", "918273645", "judge-key")


class Remote(Folder):
    name = "remote"

    @dataclass(kw_only=True)
    class Config(Folder.Config):
        api_key: str = "sk-81f3"
        mirror: str = "https://me:hunter2@files.example.test/faces"
        headers: dict[str, str] | None = None
        password: int = 918273645
        skip: list[str] | None = None


class Judge(L1):
    name = "judge"

    @dataclass(kw_only=True)
    class Config:
        api_key: str = "judge-key"


PLUGINS = [offering(Remote, Judge)]


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    """On a lab's own data, which has people's names all over it."""
    root = tmp_path_factory.mktemp("faces")
    for number, person in enumerate(PEOPLE):
        (folder := root / person / "birthday" / "front").mkdir(parents=True)
        for light in range(3):
            pixels = 200 * blotches(32, 32, 3 * number + light)[0]
            Image.fromarray(pixels.byte().numpy()).save(folder / f"sitting{light}.png")
    (root / "lights.csv").write_text("x,y,z\n0,0,1\n0.6,0,0.8\n-0.6,0,0.8\n")
    settings = ["data.type=remote", f"data.root={root}", "data.check=false", "data.skip=[greta]"]
    settings += ["data.headers={Authorization: open-sesame}", "eval.metrics.judge.type=judge"]
    settings += ["eval.metrics.lpips=null", "eval.max_pairs=null"]

    def call(method, folder, *overrides):
        out = root.parent / "outbound" / folder
        return relightlab.run(method, [*settings, *overrides], preset="smoke", out=out, plugins=PLUGINS)

    return call


@pytest.fixture(scope="module")
def runs(train):
    """Two rows of two folds. One has a subject in its name."""
    return [
        train(method, f"{name}-{fold}", f"name={name}", f"data.test_fold=[{fold},2]")
        for method, name in (("copy_input", "copy"), ("mean_face", "meanAnnaAbel"))
        for fold in (1, 2)
    ]


def found(text, run):
    """The private words in a text, apart from its encoded images."""
    thumbnails = [one for seen in run.record["seen"] for own in seen["subjects"].values() for one in own]
    plain = " ".join(word for word in text.split() if "data:image" not in word).lower()
    return [word for word in (*PRIVATE, *thumbnails, str(run.path.parent)) if word.lower() in plain]


def test_the_report_and_every_format_of_a_comparison_are_redacted(runs):
    run = runs[-1]
    at_home = "".join(file.read_text("utf-8") for file in run.path.glob("*.[cjy]*"))
    assert set(PRIVATE) <= set(found(at_home, run))
    assert found(run.report.read_text("utf-8"), run) == []
    for compared in (runs, runs[::2]):  # one fold has so few subjects that each gets a column
        comparison = relightlab.compare(compared, against="meanAnnaAbel")
        for format in ("table", "markdown", "csv", "latex", "html", "scores"):
            text = comparison.render(format)
            assert found(text, run) == [] and "meansubject-1" in text, format


def test_a_scores_file_pairs_private_subjects_as_the_runs_do(runs, tmp_path):
    def file(name, chosen):
        (path := tmp_path / f"{name}.jsonl").write_text(relightlab.compare(chosen).render("scores"), "utf-8")
        return path

    def difference(compared, split):
        comparison = relightlab.compare(compared, against="copy", split=split)
        [one] = filter(None, map(comparison.difference, comparison.rows))
        return list(one.by_subject.values()), one.interval, one.p

    copy, first, second = file("copy", runs[:2]), file("first", runs[2:3]), file("second", runs[3:])
    expected = difference(runs, "test")
    assert len(set(expected[0])) > 1
    assert difference([copy, first, second], "test") == difference([copy, *runs[2:]], "test") == expected
    assert difference([file("again", [copy]), *runs[2:]], "val") == difference(runs, "val")


def test_a_leak_names_nobody(runs, tmp_path):
    overrides = ["data.test_fold=[2,2]"]
    scores = relightlab.evaluate(runs[2], overrides, split="all", plugins=PLUGINS)
    runs[2].save_further_scores({"others": scores | {"protocol": scores["protocol"] | {"split": "test"}}})
    try:
        comparison = relightlab.compare(runs[2])
        for text in map(comparison.render, ("markdown", "scores")):
            assert found(scores["leak"], runs[2]) and found(text, runs[2]) == [] and "trained on " in text
    finally:
        (runs[2].path / "further_scores.json").unlink()


def test_the_shared_copy_is_redacted(runs, tmp_path):
    write_anonymous(runs[-1], tmp_path, Redaction(runs[-1:]))
    assert found("".join(file.read_text("utf-8") for file in tmp_path.glob("*.[cjy]*")), runs[-1]) == []


@pytest.mark.parametrize("pictures", [True, False])
def test_wandb_gets_no_name_or_secret_and_stored_faces_only_when_asked(
    train, tmp_path, monkeypatch, capsys, pictures
):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    settings = ["name=no_carla", "wandb.group=fritz", "wandb.tags=[Bodo]", "wandb.artifact=true"]
    wandb.teardown()
    try:
        run = train("mean_face", f"dimitri-{pictures}", *settings, *["wandb.pictures=true"] * pictures)
    finally:
        wandb.teardown()
    [folder] = run.path.glob("wandb/offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", folder]
    records = subprocess.check_output(command, text=True)
    assert "test/dssim" in records and "no_subject-3" in records and found(records, run) == []
    artifacts = [one["artifact"] for one in map(json.loads, records.splitlines()) if "artifact" in one]
    assert len(artifacts) == pictures != ("wandb.pictures=true" in capsys.readouterr().err)
    for entry in (entry for one in artifacts for entry in one["manifest"]["contents"]):
        assert found((run.path / entry["local_path"]).read_text("latin-1"), run) == []
