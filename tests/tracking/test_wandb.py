"""W&B, offline and against a mock on loopback. No test contacts W&B's servers."""

import gzip
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import wandb
from PIL import Image
from typer.testing import CliRunner

import relightlab
from relightlab import RelightError
from relightlab.cli import app
from relightlab.evaluation.external.pairs import write_pairs
from relightlab.tracking.dashboard import build_workspace
from relightlab_stage.dataset import VirtualStage

KEY = "0123456789" * 4
SECRET, HOST = "a-secret-of-the-environment", "a-private-host-name"
GROUP = "Ann's <lr=1>"
SHORT = ["train.steps=2", "train.validations=1", "eval.splits=[test]"]
NO_LPIPS = "eval.metrics.lpips=null"


class Server(ThreadingHTTPServer):
    """Enough of W&B's API to take a run and a view. It keeps all that it is sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        #: The history's lines by number. As on W&B's server, a line replaces an earlier one of its number.
        self.history = {}
        #: Requests whose path or body matches are answered with `status`.
        self.failing, self.status = None, 500

    def variables(self, operation):
        bodies = [json.loads(body) for path, body in self.received if path == "/graphql"]
        return [body["variables"] for body in bodies if operation in body["query"]]

    def answer(self, query, variables):
        project = {
            "id": "p",
            "name": variables.get("project") or "relightlab",
            "entity": {"id": "e", "name": "team"},
        }
        if "RunResumeStatus" in query and self.history:
            tail = json.dumps([self.history[max(self.history)]])
            counts = {"historyLineCount": len(self.history), "eventsLineCount": 0, "logLineCount": 0}
            texts = {"historyTail": tail, "eventsTail": "[]", "summaryMetrics": "{}", "config": "{}"}
            bucket = {"id": "b", "name": variables["name"], "wandbConfig": '{"t": 1}', **counts, **texts}
            return {"model": project | {"bucket": bucket}}
        if "upsertBucket" in query:
            bucket = {"id": "b", "name": variables.get("name"), "displayName": "run", "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}
        if "createArtifactFiles" in query:
            names = [file["name"] for file in variables["input"]["artifactFiles"]]
            nodes = [{"uploadUrl": f"{self.url}/artifact/{name}", "artifact": {"id": "a"}} for name in names]
            return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}
        if "createArtifactManifest" in query:
            manifest = {"id": "m", "file": {"id": "f", "uploadUrl": f"{self.url}/upload/manifest"}}
            return {"createArtifactManifest": {"artifactManifest": manifest}}
        if "createArtifact" in query:
            return {"createArtifact": {"artifact": {"id": "a", "state": "PENDING", "artifactSequence": {}}}}
        if "ArtifactType" in query:
            return {"project": None}
        if "upsertView" in query:
            return {"upsertView": {"view": {"id": "v", "name": variables["name"]}, "inserted": True}}
        if "viewer" in query:
            viewer = {"id": "u", "entity": "team", "username": "user", "name": "user", "email": None}
            return {"viewer": viewer | {"admin": False, "flags": "{}", "teams": {"edges": []}}}
        return {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        text = (gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body).decode(
            "latin-1"
        )
        self.server.received.append((self.path, text))
        failing = self.server.failing is not None and re.search(self.server.failing, self.path + text)
        reply = {}
        if self.path == "/graphql" and not failing:
            request = json.loads(text)
            reply = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        if (
            not failing
            and "file_stream" in self.path
            and (chunk := json.loads(text).get("files", {}).get("wandb-history.jsonl"))
        ):
            self.server.history |= dict(enumerate(chunk["content"], chunk["offset"]))
        content = json.dumps(reply).encode()
        self.send_response(self.server.status if failing else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch, cache):
    """A user with no key or settings, whose W&B is the mock."""
    with Server() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        before = dict(os.environ)
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            del os.environ[name]
        folders = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "CACHE", "DATA")}
        os.environ.update(folders, WANDB_BASE_URL=mock.url, WANDB_ERROR_REPORTING="false")
        os.environ.update(NETRC=str(tmp_path / "netrc"), NO_PROXY="127.0.0.1", MY_TOKEN=SECRET)
        monkeypatch.setattr(socket, "gethostname", lambda: HOST)
        wandb.teardown()
        yield mock
        wandb.teardown()
        mock.shutdown()
        os.environ.clear()
        os.environ.update(before)


@pytest.fixture
def key(server):
    os.environ["WANDB_API_KEY"] = KEY


def train(tmp_path, *overrides, experiment="ours_l1"):
    return relightlab.run(experiment, [*SHORT, *overrides], out=tmp_path / "run", preset="smoke")


def read_back(folder):
    """An offline run's records, by W&B's own reader."""
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(folder)]
    return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]


def sync(printed, cwd=None):
    """Run the last `wandb sync` command that was printed."""
    command = shlex.split(printed.rpartition("later: ")[2].splitlines()[0].rpartition("&& ")[2])
    wandb.teardown()
    subprocess.run(
        [sys.executable, "-m", *command],
        env=os.environ | {"WANDB_API_KEY": KEY},
        cwd=cwd,
        check=True,
        timeout=120,
    )


def of_kind(records, kind):
    return [record[kind] for record in records if kind in record]


def test_without_a_key_the_run_is_offline_and_can_be_read_back(tmp_path, server, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)  # a prompt would then fail on pytest's stdin
    run = train(
        tmp_path,
        "wandb.group=g",
        "wandb.artifact=true",
        "seed=3",
        f"eval.metrics.lpips.weights={tmp_path / 'absent'}",
    )
    [line] = [line for line in capsys.readouterr().err.splitlines() if re.search("W&B|wandb", line)]
    folder = run.path / shlex.split(line.partition("wandb sync ")[2])[0]
    assert not server.received

    records = read_back(folder)
    started = of_kind(records, "run")[0]
    config = started["config"]["update"]
    assert started["run_group"] == "g"
    assert [config[field] for field in ("method", "loss", "dataset", "seed")] == [
        "ours",
        "l1",
        "virtual_stage",
        3,
    ]
    logged = {key: value for step in of_kind(records, "history") for key, value in step["item"].items()}
    assert logged["test/dssim"] == run.results["test"]["dssim"]
    for name in ("input", "albedo", "normals", "result", "truth"):
        picture = np.asarray(Image.open(folder / "files" / logged[f"test_images/{name}.path"]))
        assert picture.shape == (32, 6 * 32, 3) and picture.mean() > 20

    # Every key that the dashboard shows is one that a run logs.
    workspace = build_workspace("team", "relightlab", metrics=["l1", "dssim"])
    panels = [panel for section in workspace.sections for panel in section.panels]
    shown = [key for panel in panels for key in (*getattr(panel, "y", ()), *getattr(panel, "metrics", ()))]
    shown += [f"{key}.path" for panel in panels for key in getattr(panel, "media_keys", ())]
    assert len(shown) == 11 and set(shown) <= logged.keys()
    assert {field.name for field in workspace.runset_settings.groupby} <= config.keys()

    [artifact] = of_kind(records, "artifact")
    (tmp_path / "fetched").mkdir()
    for entry in artifact["manifest"]["contents"]:
        (tmp_path / "fetched" / entry["path"]).write_bytes((run.path / entry["local_path"]).read_bytes())
    assert relightlab.load(tmp_path / "fetched").given == relightlab.load(run).given
    assert str(tmp_path) in (run.path / "config.yaml").read_text("utf-8")
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in (tmp_path / "fetched").iterdir())


def test_with_a_key_the_run_goes_online_and_sends_nothing_private(tmp_path, server, key, capsys):
    first = relightlab.run("ours_l1", [*SHORT, "wandb.mode=disabled"], out=tmp_path / "first", preset="smoke")
    assert not server.received and not (first.path / "wandb").exists()
    run = train(tmp_path, f"model.encoder.init_from={first.path}")
    assert f"W&B: {server.url}/team/relightlab/runs/{run.record['id']}" in capsys.readouterr().err
    sent = "\n".join(body for _, body in server.received)
    assert repr(run.results["test"]["dssim"]) in sent and "PNG" in sent
    assert "createArtifact" not in sent
    for private in (SECRET, HOST, KEY, str(tmp_path), str(Path.cwd()), sys.executable):
        assert private not in sent


@pytest.mark.parametrize("fault", ["unreachable", "refusing", "failing at the start", "failing later"])
def test_a_faulty_server_does_not_cost_the_run(tmp_path, server, key, capsys, monkeypatch, fault):
    monkeypatch.setattr("relightlab.tracking.wandb.TIMEOUT_SECONDS", 2)
    server.failing = "file_stream" if fault == "failing later" else ""
    server.status = 401 if fault == "refusing" else 500
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if fault == "unreachable":
            os.environ["WANDB_BASE_URL"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        run = train(tmp_path, experiment="copy_input")
        wandb.teardown()
    assert run.finished
    err = capsys.readouterr().err
    assert "wandb sync " in err, err
    os.environ["WANDB_BASE_URL"], server.failing = server.url, None
    server.history.clear()
    sync(err)
    assert "test/dssim" in server.history[max(server.history)]


def test_an_agent_of_a_wandb_sweep_owns_the_run(tmp_path, server, key):
    os.environ.update(WANDB_SWEEP_ID="sweep1", WANDB_RUN_ID="agent1", WANDB_PROJECT="tuning")
    train(tmp_path, experiment="copy_input")
    created = server.variables("upsertBucket")[0]
    assert (created["name"], created["sweep"], created["project"]) == ("agent1", "sweep1", "tuning")


def logged(run):
    """Each offline sitting's `run` record, and all the keys of their histories."""
    sittings = [read_back(folder) for folder in sorted(run.path.glob("wandb/offline-run-*"))]
    keys = {key for records in sittings for step in of_kind(records, "history") for key in step["item"]}
    return [of_kind(records, "run")[0] for records in sittings], keys


class Interrupt:
    @relightlab.hookimpl
    def relightlab_evaluation(self, final):
        if final:
            raise KeyboardInterrupt


def test_a_resumed_offline_run_continues_its_history_when_it_is_synced(tmp_path, server, capsys):
    os.environ["WANDB_PROJECT"] = "first"
    with pytest.raises(KeyboardInterrupt):
        relightlab.run(
            "ours_l1", [*SHORT, NO_LPIPS], out=tmp_path / "run", preset="smoke", plugins=[Interrupt()]
        )
    wandb.teardown()
    del os.environ["WANDB_PROJECT"]
    run = relightlab.resume(tmp_path / "run")
    sync(capsys.readouterr().err)
    assert {path for path, _ in server.received if "file_stream" in path} == {
        f"/files/team/first/{run.record['id']}/file_stream"
    }
    first, second = (
        of_kind(read_back(folder), "history") for folder in sorted(run.path.glob("wandb/offline-*"))
    )
    synced = [json.loads(line)["step"] for _, line in sorted(server.history.items())]
    assert first and second and synced == [line["item"]["step"] for line in (*first, *second)]


@pytest.mark.parametrize("online", [False, True])
def test_an_artifact_is_uploaded_also_from_an_offline_run_that_has_moved(tmp_path, server, capsys, online):
    os.environ.update({"WANDB_API_KEY": KEY} if online else {})
    folder = train(tmp_path, NO_LPIPS, "wandb.artifact=true", experiment="mean_face").path
    if not online:
        wandb.teardown()
        folder = shutil.move(folder, tmp_path / "another machine")
        shutil.rmtree(tmp_path / "DATA", ignore_errors=True)
        sync(capsys.readouterr().err, cwd=folder)
    assert server.variables("commitArtifact")
    (fetched := tmp_path / "fetched").mkdir()
    for path, body in server.received:
        if path.startswith("/artifact/"):
            (fetched / Path(path).name).write_bytes(body.encode("latin-1"))
    assert (fetched / "model.safetensors").read_bytes() == (folder / "model.safetensors").read_bytes()
    assert relightlab.load(fetched).given == relightlab.load(folder).given
    assert [(path, body) for path, body in server.received if str(tmp_path) in body] == []


def test_wandbs_variables_hold_unless_a_setting_says_otherwise(tmp_path):
    os.environ.update(WANDB_PROJECT="mine", WANDB_NAME="trial", WANDB_RUN_GROUP="set", WANDB_ENTITY="lab")
    for folder, overrides, project in [("a", [], "mine"), ("b", ["wandb.project=relightlab"], "relightlab")]:
        [started], _ = logged(train(tmp_path / folder, NO_LPIPS, *overrides, experiment="copy_input"))
        named = [started[field] for field in ("project", "display_name", "run_group", "entity")]
        assert named == [project, "trial", "set", "lab"]


def test_the_name_and_tags_reach_the_server_and_a_resume_leaves_the_tags(tmp_path, server, key):
    os.environ.update(WANDB_NAME="trial", WANDB_TAGS="theirs")
    settings = [*SHORT, NO_LPIPS, "wandb.name=Ann's best", "wandb.tags=[a b,128]"]
    with pytest.raises(KeyboardInterrupt):
        relightlab.run("copy_input", settings, out=tmp_path / "run", preset="smoke", plugins=[Interrupt()])
    created = server.variables("upsertBucket")[0]
    assert (created["displayName"], created["tags"]) == ("Ann's best", ["a b", "128"])
    wandb.teardown()
    del os.environ["WANDB_TAGS"]
    server.received.clear()
    relightlab.resume(tmp_path / "run")
    resumed = server.variables("upsertBucket")[0]
    assert resumed["name"] == created["name"] and not resumed.get("tags")
    with pytest.raises(RelightError, match=r"`wandb\.tags` .* 1 to 64"):
        train(tmp_path / "other", f"wandb.tags=[{'a' * 65}]")


def test_wandb_disabled_in_its_settings_file_holds(tmp_path):
    (tmp_path / "CONFIG").mkdir()
    (tmp_path / "CONFIG" / "settings").write_text("[default]\nmode = disabled\n")
    assert not (train(tmp_path, NO_LPIPS, experiment="copy_input").path / "wandb").exists()


@pytest.mark.parametrize("trial", [False, True])
def test_a_run_that_the_users_script_has_open_stays_open_and_ours_online(tmp_path, server, key, trial):
    if trial:
        os.environ.update(WANDB_SWEEP_ID="sweep1", WANDB_RUN_ID="theirs")
    with wandb.init(
        id="theirs", tags=["old"], dir=tmp_path, settings=wandb.Settings(console="off")
    ) as theirs:
        run = train(tmp_path, NO_LPIPS, "wandb.tags=[ours]", experiment="copy_input")
        assert wandb.run is theirs and theirs.tags == ("old", "ours")[: 1 + trial]
        theirs.log({"afterwards": 1})
    streams = {
        text: {
            path.split("/")[-2] for path, body in server.received if "file_stream" in path and text in body
        }
        for text in ("test/dssim", "afterwards")
    }
    assert streams == {"test/dssim": {"theirs" if trial else run.record["id"]}, "afterwards": {"theirs"}}


class Mine(VirtualStage):
    """It does not say that it is public."""

    name = "mine"
    uses_processes = False


class MinePlugin:
    @relightlab.hookimpl
    def relightlab_components(self):
        return [Mine]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["data.type=mine"], False),
        (["train.data.type=mine"], False),
        (["data.type=mine", "wandb.pictures=true"], True),
        (["wandb.pictures=false"], False),
    ],
)
def test_pictures_of_data_that_is_not_public_go_only_when_asked_for(tmp_path, overrides, expected):
    settings = [*SHORT, NO_LPIPS, *overrides]
    run = relightlab.run("ours_l1", settings, out=tmp_path / "run", preset="smoke", plugins=[MinePlugin()])
    _, keys = logged(run)
    assert "test/dssim" in keys and any("_images/" in key for key in keys) == expected
    assert any((run.path / "wandb").rglob("*.png")) == expected


def test_an_outside_row_goes_to_wandb_only_when_asked_and_its_pictures_by_the_same_rule(
    tmp_path, server, key
):
    def score(name, *overrides):
        options = {"preset": "smoke", "plugins": [MinePlugin()]}
        settings = [NO_LPIPS, "eval.max_pairs=2", *overrides]
        write_pairs(tmp_path / name, settings, **options)
        return relightlab.score(tmp_path / name / "inputs", settings, out=tmp_path / f"{name}-row", **options)

    assert not (score("unasked").path / "wandb").exists() and not server.received
    public = score("public", "wandb.mode=offline", "name=theirs")
    assert "test/dssim" in logged(public)[1] and any((public.path / "wandb").rglob("result*.png"))
    private = score("private", "data.type=mine", "wandb.group=outside")
    sent = "".join(text for _, text in server.received)
    assert str(private.results["test"]["dssim"])[:10] in sent and '"outside"' in sent
    assert "_images/" not in sent and str(tmp_path) not in sent
    with pytest.raises(RelightError, match="no model to log"):
        score("artifact", "wandb.artifact=true")


def test_the_dashboard_is_saved_as_a_view(server, key):
    result = CliRunner().invoke(app, ["dashboard", "--group", GROUP, "--split", "val"])
    assert result.stdout.startswith(f"{server.url}/team/relightlab?nw="), result.exception
    [view] = server.variables("upsertView")
    section = json.loads(view["spec"])["section"]
    kinds = [panel["viewType"] for one in section["panelBankConfig"]["sections"] for panel in one["panels"]]
    assert [kinds.count(kind) for kind in ("Bar Chart", "Run History Line Plot", "Media Browser")] == [
        6,
        5,
        4,
    ]
    [runs] = section["runSets"]
    assert [key["name"] for key in runs["grouping"]] == ["method.value", "loss.value", "name.value"]
    assert runs["runFeed"]["columnPinned"]["summary:val/lpips"]
    assert json.dumps(GROUP) in json.dumps(runs["filters"])


def test_a_dashboard_that_cannot_be_saved_says_why(server, monkeypatch):
    def error():
        exception = CliRunner().invoke(app, ["dashboard"]).exception
        assert isinstance(exception, RelightError)
        return str(exception)

    assert "wandb login" in error()
    wandb.teardown()
    os.environ["WANDB_API_KEY"], server.failing, server.status = KEY, "upsertView", 403
    assert "did not save" in error()
    monkeypatch.setitem(sys.modules, "wandb_workspaces.workspaces", None)
    assert "pip install wandb-workspaces" in error()
