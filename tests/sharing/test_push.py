"""Pushing a run and using it by its name, through the Hub's own client and a mock on loopback."""

import json
import pickle
import shutil
import socket
from dataclasses import dataclass

import pytest
import skimage.data
import torch
import yaml
from markdown_it import MarkdownIt
from mock_hub import TOKEN, Repository, serving
from PIL import Image
from safetensors.torch import save_file
from support import FIXTURES, blotches, offering

import relightlab
from relightlab import RelightError, Run
from relightlab.physics import direction
from relightlab.viewer.runs import open_runs
from relightlab_datasets.folder import Folder

NAME = "hf://lab/relighter"
PEOPLE = ("Anna Abel", "Bodo_Berg", "carla", "dimitri", "erna")
USER, HOST, SECRET = "ulrike", "gpu17.example.test", "a-secret-of-the-environment"
QUICK = ["train.steps=1", "eval.metrics.lpips=null"]
RUN_FILES = {"README.md", "config.yaml", "metrics.jsonl", "model.safetensors", "results.json", "run.json"}


def aim(monkeypatch, address):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
    monkeypatch.setattr(
        "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
        address + "/{repo_id}/resolve/{revision}/{filename}",
    )


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The mock's repositories by name, for a user with a token and an empty cache."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    constants = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_TOKEN_PATH": str(tmp_path / "token")}
    constants |= {
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in constants.items():
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
    repositories = {}
    with serving(repositories) as address:
        aim(monkeypatch, address)
        yield repositories


@pytest.fixture
def cut_off(monkeypatch):
    """Call it, and nothing answers at the Hub's address."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield lambda: aim(monkeypatch, f"http://127.0.0.1:{deaf.getsockname()[1]}")


class Remote(Folder):
    name = "remote"

    @dataclass(kw_only=True)
    class Config(Folder.Config):
        password: str = ""
        notes: list[str] | None = None
        gains: dict[str, float] | None = None


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    """Overrides for a lab's own data, which has people's names all over it."""
    root = tmp_path_factory.mktemp("captures") / USER
    for number, person in enumerate(PEOPLE):
        (folder := root / person / "birthday" / "front").mkdir(parents=True)
        for lamp in range(4):
            pixels = 200 * blotches(32, 32, 4 * number + lamp)[0]
            Image.fromarray(pixels.byte().numpy()).save(folder / f"{person}_sitting{lamp}.png")
    (root / "lights.csv").write_text("x,y,z\n0,0,1\n0.6,0,0.8\n-0.6,0,0.8\n0,0.6,0.8\n")
    splits = ["data.train=[Bodo_Berg,dimitri]", "data.val=[carla]", "data.test=[Anna Abel,erna]"]
    return [f"data.root={root}", "data.check=false", *splits]


@pytest.fixture(scope="module")
def private(captures, tmp_path_factory):
    """A run on that data. Tests must not change it."""
    out = tmp_path_factory.mktemp("private")
    return relightlab.run("ours_l1", ["data.type=folder", *captures, *QUICK], preset="smoke", out=out)


def pictures_of(run):
    return relightlab.load(run).relight(
        blotches(32, 32, 0).expand(1, 3, -1, -1), direction(30, 10), source=direction(0, 0)
    )


def test_one_private_commit_gives_the_same_pictures_also_offline(hub, private, cli, cut_off):
    status, out, _ = cli("push", private.path, "lab/relighter")
    repository = hub["lab/relighter"]
    assert (status, out) == (0, f"{NAME}@{repository.head}\n")
    assert repository.private and len(repository.commits) == 2
    assert repository.files.keys() == RUN_FILES | {".gitattributes", "scores_val.csv", "scores_test.csv"}
    assert torch.equal(pictures_of(NAME), pictures_of(private))
    cut_off()
    for name in (NAME, out.strip()):
        assert torch.equal(pictures_of(name), pictures_of(private))


def test_nothing_private_is_uploaded(hub, captures, private, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: HOST)
    monkeypatch.setenv("LOGNAME", USER)
    monkeypatch.setenv("MY_API_KEY", SECRET)
    notes = [
        f"{USER} on {HOST}",
        "https://me:pw@files.example.test/a",
        SECRET,
        TOKEN,
        "see /srv/lab/me/notes",
    ]
    settings = [f"name={USER}2 on gpu17 without erna", f"wandb.entity={USER}-team", "data.password=hunter2"]
    settings += ["data.gains={erna: 2, /srv/a.png: 3}"]
    settings += [f"data.notes={json.dumps(notes)}", f"model.encoder.init_from={private.path}"]
    settings += ["eval.metrics.lpips.type=lpips", f"eval.metrics.lpips.weights={tmp_path / 'absent'}"]
    (experiment := tmp_path / "mine.yaml").write_text("extends: ours_l1.yaml\nvars: {login: [open-sesame]}")
    overrides = ["data.type=remote", *captures, "train.steps=1", *settings]
    run = relightlab.run(
        experiment, overrides, preset="smoke", out=tmp_path / "run", plugins=[offering(Remote)]
    )
    save_file(run.weights(), run.path / "model.safetensors", {"host": HOST})
    with run.log.open("a") as log:
        log.write(json.dumps({"step": 1, "node": HOST}) + "\n")

    relightlab.push(run, NAME, pictures=True)
    thumbnail = run.record["seen"][0]["subjects"]["dimitri"][0]
    words = [
        *PEOPLE,
        USER,
        "gpu17",
        "example.test",
        SECRET,
        TOKEN,
        "hunter2",
        "open-sesame",
        "/srv",
        thumbnail,
    ]
    words += ["birthday", "sitting", tmp_path_factory.getbasetemp().name]
    at_home = b"".join(file.read_bytes() for file in run.path.iterdir() if file.is_file())
    assert [word for word in words if word.encode() not in at_home] == []
    uploaded = hub["lab/relighter"].files
    assert [(name, word) for name in uploaded for word in words if word.encode() in uploaded[name]] == []
    assert torch.equal(pictures_of(NAME), pictures_of(run))


def test_a_pushed_run_is_scored_and_compared_like_the_run_itself(hub, captures, private, tmp_path, capsys):
    relightlab.push(private, NAME)
    with pytest.raises(RelightError, match=r"data\.root is .*removed"):
        relightlab.evaluate(NAME)
    assert relightlab.evaluate(NAME, captures)["dssim"] == private.results["test"]["dssim"]
    assert "differ" not in capsys.readouterr().err
    moved = shutil.copytree(captures[0].partition("=")[2], tmp_path / "moved")
    for other in ("data.size=24", f"data.root={moved}"):  # only the names tell, and then only the pictures
        scores = relightlab.evaluate(NAME, [*captures, other], split="all")
        assert scores["seen_in_training"] == ["Bodo_Berg", "dimitri"]

    settings = ["data.type=folder", *captures, *QUICK]
    plain = relightlab.run("copy_input", settings, preset="smoke", out=tmp_path / "plain")
    local, pushed = (relightlab.compare([plain, run], against="copy_input") for run in (private, NAME))
    assert pushed.difference(pushed.rows[1]) == local.difference(local.rows[1]) is not None
    assert "erna" not in pushed.render("html")
    names = [row.name for row in relightlab.compare([NAME, private]).rows]
    assert names[0] == f"ours_l1 [lab/relighter@{hub['lab/relighter'].head[:7]}]"


def test_the_name_stands_for_the_run_in_every_command(hub, domes, trained, cli, tmp_path):
    relightlab.push(trained, NAME)
    (tmp_path / "faces").mkdir()
    Image.fromarray(skimage.data.astronaut()[:256:2, 96:352:2]).save(photo := tmp_path / "faces" / "a.png")
    for run, out in ((NAME, "hub.png"), (trained.path, "local.png")):
        assert cli("relight", run, photo, "--light", "40,10", "-o", tmp_path / out)[0] == 0
    assert (tmp_path / "hub.png").read_bytes() == (tmp_path / "local.png").read_bytes()
    assert cli("score-photos", NAME, "--portraits", photo.parent)[0] == 0
    assert "yaleB" in json.dumps(Run(NAME).results), "the names of public data stay"
    assert cli("resume", NAME)[0] == cli("compare", NAME)[0] == cli("push", NAME, "lab/copy")[0] == 0
    assert open_runs([NAME], ())[0][0].record["id"] == trained.record["id"]
    starts = [f"model.{part}.init_from={NAME}" for part in ("encoder", "refiner")]
    child = relightlab.run(
        "ours_dssim",
        [*domes, *starts, "train.steps=0", "eval.splits=[]"],
        preset="smoke",
        out=tmp_path / "child",
    )
    assert torch.equal(pictures_of(child), pictures_of(trained))


@pytest.mark.parametrize("run", [FIXTURES / "run_v1", FIXTURES / "run_v2"])
def test_a_stored_run_of_any_version_travels(hub, run):
    assert torch.equal(pictures_of(relightlab.push(run, NAME)), pictures_of(run))
    assert len(relightlab.compare([run, NAME]).rows) == 2


def test_a_push_replaces_the_earlier_run_and_leaves_other_files(hub, trained, private):
    by_hand = {"run.json": b"{}", "report.html": b"", "checkpoints/step-1.pt": b"", "LICENSE": b"mine"}
    hub["lab/relighter"] = repository = Repository(private=True).commit(by_hand)
    first = relightlab.push(trained, NAME, pictures=True)
    assert "samples_test.png" in repository.files and torch.equal(pictures_of(NAME), pictures_of(trained))
    relightlab.push(private, NAME)
    assert repository.files.keys() == RUN_FILES | {"LICENSE", "scores_val.csv", "scores_test.csv"}
    assert torch.equal(pictures_of(NAME), pictures_of(private))
    assert torch.equal(pictures_of(first), pictures_of(trained))


@pytest.mark.parametrize("method", ["mean_face", "mass_transport"])
def test_weights_that_are_pictures_go_only_when_asked_for(hub, domes, tmp_path, method):
    run = relightlab.run(method, [*domes, *QUICK, "eval.splits=[]"], preset="smoke", out=tmp_path / "run")
    with pytest.raises(RelightError, match=r"`renderer\.(faces|portraits|normals)` .* --pictures"):
        relightlab.push(run, NAME)
    with pytest.raises(RelightError, match=r"`renderer\.(faces|portraits|normals)` .* --pictures"):
        relightlab.export(run, tmp_path / "model.onnx")
    assert not hub and not (tmp_path / "model.onnx").exists()
    assert Run(relightlab.push(run, NAME, pictures=True)).weights().keys() == run.weights().keys()


@pytest.mark.parametrize(
    ("is_private", "files", "public", "message"),
    [
        (False, {}, False, "is public. Pass --public"),
        (True, {}, True, "earlier commits would become public"),
        (True, {"model.safetensors": b"a language model"}, False, "another kind of model"),
        (True, {"pytorch_model.bin": b"", "README.md": b"# Theirs"}, False, "holds pytorch_model.bin"),
        (True, {"README.md": b"# Weights to follow"}, False, "holds README.md"),
    ],
)
def test_an_existing_repository_is_not_changed_unawares(hub, private, is_private, files, public, message):
    hub["lab/relighter"] = repository = Repository(is_private).commit(files)
    with pytest.raises(RelightError, match=message):
        relightlab.push(private, NAME, public=public)
    assert len(repository.commits) == 1 and repository.private == is_private


def test_a_push_keeps_the_cards_licence_unless_another_is_given(hub, private):
    def metadata(**options):
        relightlab.push(private, NAME, **options)
        return yaml.safe_load(repository.files["README.md"].split(b"---\n")[1])

    from_the_site = b"---\nlicense: other\nlicense_name: ours\ndatasets: [lab/faces]\n---\n"
    hub["lab/relighter"] = repository = Repository(True).commit({"README.md": from_the_site, "LICENSE": b""})
    assert metadata().items() >= {"license": "other", "license_name": "ours"}.items()
    changed = metadata(license="mit")
    assert (changed["license"], changed["datasets"]) == (
        "mit",
        ["lab/faces"],
    ) and "license_name" not in changed
    assert metadata() == changed


def test_a_refusal_is_reported_as_what_it_is_and_the_cache_does_not_answer(hub, private, monkeypatch):
    relightlab.push(private, NAME)
    repository = hub["lab/relighter"]
    assert Run(NAME).finished
    for status, message in [(403, "does not allow"), (412, "another commit"), (429, "rate limit")]:
        repository.refusals = {"commit": status}
        with pytest.raises(RelightError, match=f"Nothing was pushed.*{message}.*{status}"):
            relightlab.push(private, NAME, license="mit")
    for status, message in [(401, "hf auth login"), (403, "does not allow"), (429, "rate limit")]:
        repository.refusals = {"info": status}
        with pytest.raises(RelightError, match=message):
            Run(NAME)
    repository.refusals = {}
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    with pytest.raises(RelightError, match="hf auth login"):
        Run(NAME)


def test_the_card_has_the_scores_and_users_text_as_text(hub, private, tmp_path, monkeypatch):
    run = Run(shutil.copytree(private.path, tmp_path / "run"))
    run.save_config(run.config | {"name": "<b>[a](b) *c* | `d`\n---\n# e"})
    relightlab.push(run, NAME, public=True, license="mit")
    monkeypatch.delenv("HF_TOKEN")
    assert Run(NAME).finished, "anyone can fetch it"
    _, metadata, text = hub["lab/relighter"].files["README.md"].decode().split("---\n", 2)
    page = MarkdownIt().enable("table").render(text)
    assert "license: mit" in metadata and f"{private.results['test']['dssim']:.4f}" in page
    assert page.count("&lt;b&gt;[a](b) *c* | `d` --- # e") == 3 and page.count("<h1>") == 1


def test_nothing_in_a_repository_is_executed(hub, private, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "executed"), "w")

    relightlab.push(private, NAME)
    repository, code = hub["lab/relighter"], f"open({str(tmp_path / 'executed')!r}, 'w')".encode()
    extra = dict.fromkeys(["plugin.py", "samples_test.py"], code) | {
        "checkpoints/step-1.pt": pickle.dumps(Trap())
    }
    good = repository.files | extra
    repository.commit(good | {"config.yaml": good["config.yaml"] + b"plugins: [plugin.py]\n"})
    assert torch.equal(pictures_of(NAME), pictures_of(private))
    assert {path.suffix for path in Run(NAME).path.rglob("*")}.isdisjoint({".py", ".pt"})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plugin.py").write_bytes(code)
    theirs = {
        "config.yaml": good["config.yaml"].replace(b"grouped_unet", b"theirs"),
        "run.json": good["run.json"].replace(b'grouped_unet": "relightlab', b'theirs": "plugin.py'),
    }
    for files, message in [
        (theirs, "plugin file plugin.py"),
        ({"model.safetensors": pickle.dumps(Trap())}, "is damaged"),
        ({"config.yaml": b"name: !!python/object/apply:builtins.open [executed, w]"}, "not readable YAML"),
    ]:
        repository.commit(good | files)
        with pytest.raises(RelightError, match=message):
            relightlab.load(NAME)
    assert not (tmp_path / "executed").exists()


def test_each_failure_is_one_message_with_its_fix(hub, private, tmp_path, monkeypatch, cli, cut_off):
    def error(*arguments):
        status, out, err = cli(*arguments)
        assert status == 1 and not out
        return err.partition("Error: ")[2]

    hub["lab/words"] = Repository(private=False).commit({"model.safetensors": b""})
    assert "is no finished run" in error("eval", "hf://lab/words")
    assert "no such branch, tag or commit" in error("eval", "hf://lab/words@v2")
    assert "no such repository" in error("eval", "hf://lab/absent")
    assert "is not a run folder" in error("push", tmp_path, "lab/relighter")
    for name in ("relighter", "lab/a/b", "lab/a@v1", "../a"):
        assert "Write hf://USER/REPO" in error("push", private.path, name)
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "refuses the token" in error("push", private.path, "lab/relighter")
    cut_off()
    assert "cannot be reached" in error("push", private.path, "lab/relighter")
    assert "cannot be reached" in error("eval", NAME)
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in error("push", private.path, "lab/relighter")
    assert list(hub) == ["lab/words"]
