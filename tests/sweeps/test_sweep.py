import gc
import json
import shutil
import weakref
from unittest.mock import Mock

import pytest
import torch
from support import offering
from typer.testing import CliRunner

import relightlab
from relightlab import RelightError, Renderer, hookimpl
from relightlab.cli import app
from relightlab.config.loading import SHIPPED, parse_overrides
from relightlab.sweeps import budget
from relightlab.sweeps.file import read_sweep
from relightlab.sweeps.jobs import list_jobs

ONE_STEP = ["train.steps=1", "eval.splits=[val]", "eval.max_pairs=2"]


class Spy:
    """Notes which runs start and from which step, and stops one on request."""

    def __init__(self, interrupt_at=None):
        self.starts, self.interrupt_at = [], interrupt_at

    @hookimpl
    def relightlab_run_start(self, run, step):
        self.starts.append((run.path.name, step))

    @hookimpl
    def relightlab_step(self, run, step):
        if (run.path.name, step) == self.interrupt_at:
            raise KeyboardInterrupt


def write(folder, text, name="grid.yaml"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def sweep(file, out, overrides=(), plugins=()):
    return relightlab.sweep(file, overrides, out=out, preset="smoke", plugins=plugins)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    write(folder, "extends: ours_dssim.yaml\n", "mine.yaml")
    file = write(
        folder,
        """
experiments:
  - {experiment: mine.yaml, name: ../Mine, overrides: [train.steps=3]}
overrides: [train.steps=9, train.batch_size=7, train.validations=3, "eval.splits=[val]"]
grid: {optimizer.lr: [1e-3, 0.01]}
seeds: [0, 5]
""",
    )
    return file, sweep(file, folder / "out", ["train.batch_size=1"])


def test_every_combination_trains_with_its_own_settings(done):
    _, result = done
    configs = [run.config for run in result.runs]
    assert [(c["seed"], c["optimizer"]["lr"]) for c in configs] == [
        (0, 0.001),
        (0, 0.01),
        (5, 0.001),
        (5, 0.01),
    ]
    assert {(c["train"]["steps"], c["train"]["batch_size"], c["wandb"]["group"]) for c in configs} == {
        (3, 1, "grid")
    }
    assert {run.path.parent for run in result.runs} == {result.path}
    [(page, comparison)] = result.comparisons.items()
    assert [(row.name, len(row.runs)) for row in comparison.rows] == [
        ("../Mine (optimizer.lr=0.001)", 2),
        ("../Mine (optimizer.lr=0.01)", 2),
    ]
    assert "../Mine (optimizer.lr=0.01)" in page.read_text("utf-8")


def test_finished_runs_are_skipped_and_an_interrupted_one_resumes_exactly(done, tmp_path):
    file, whole = done
    out, last = shutil.copytree(whole.path, tmp_path / "out"), whole.runs[-1].path.name
    shutil.rmtree(out / last)
    with pytest.raises(KeyboardInterrupt):
        sweep(file, out, ["train.batch_size=1"], [Spy(interrupt_at=(last, 3))])
    spy = Spy()
    result = sweep(file, out, ["train.batch_size=1", "wandb.project=other"], [spy])
    assert spy.starts == [(last, 2)]
    assert result.runs[-1].results["val"] == whole.runs[-1].results["val"]


def test_a_folder_with_other_settings_or_data_is_not_passed_off(done, tmp_path):
    file, whole = done
    with pytest.raises(RelightError, match=r"other settings \(train.batch_size: 1 against 2\)"):
        sweep(file, whole.path, ["train.batch_size=2"])
    out = shutil.copytree(whole.path, tmp_path / "out")
    record = whole.runs[0].record | {"data": {"train": {"fingerprint": "other"}}}
    (out / whole.runs[0].path.name / "run.json").write_text(json.dumps(record))
    with pytest.raises(RelightError, match="train split has changed"):
        sweep(file, out, ["train.batch_size=1"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=1", "Did you mean `steps`"),
        ("model.encoder=null", "needs `albedo`"),
        ("losses.image.layer=nothing", "`nothing`"),
        ("train.select=dsim", "not a usable metric"),
        ("data.test=[nobody]", "`nobody`"),
    ],
)
def test_the_last_run_is_checked_before_the_first_trains(tmp_path, override, message):
    file = write(
        tmp_path, f"experiments: [copy_input, {{experiment: ours_dssim, overrides: ['{override}']}}]"
    )
    with pytest.raises(RelightError, match=f"ours_dssim.*{message}"):
        sweep(file, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_failure_spares_the_other_runs_and_fails_the_command(tmp_path):
    plugin = write(
        tmp_path,
        """
from relightlab import Renderer, hookimpl

class Broken(Renderer):
    name = "broken"
    gives = {"image": 3}

    def forward(self, layers):
        raise ZeroDivisionError("a plugin's bug")

@hookimpl
def relightlab_components():
    return [Broken]
""",
        "broken.py",
    )
    file = write(
        tmp_path,
        "experiments:\n- {experiment: copy_input, name: bad, overrides: [model.renderer.type=broken]}\n"
        "- copy_input",
    )
    arguments = [file, *ONE_STEP, "--preset", "smoke", "--out", tmp_path / "out", "--plugin", plugin]
    result = CliRunner().invoke(app, ["sweep", *map(str, arguments)])
    assert result.exit_code == 1
    assert "1 of 2 runs failed" in str(result.exception) and "a plugin's bug" in str(result.exception)
    assert "copy_input" in result.stdout and "comparison.html" in result.stdout
    page = (tmp_path / "out" / "comparison.html").read_text("utf-8")
    assert "bad-seed0 failed, and is left out" in page and "bug" not in page


class Unlucky(Renderer):
    """It diverges under the seed 1."""

    name = "unlucky"
    gives = {"image": 3}
    needs = ("source_image",)

    def build(self, inputs):
        self.gain = torch.nn.Parameter(torch.ones(()))
        self.growth = torch.nan if torch.initial_seed() == 1 else 1.0

    def forward(self, layers):
        return {"image": layers["source_image"] * self.gain * (1.0 if self.gain == 1 else self.growth)}


def test_a_diverged_seed_is_named_wherever_the_others_are_averaged(tmp_path):
    file = write(tmp_path, "experiments: [{experiment: copy_input, name: shaky}]\nseeds: [0, 1]")
    given = [*ONE_STEP, "train.steps=2", "model.renderer.type=unlucky", "losses.image.type=l1"]
    options = {"out": tmp_path / "out", "preset": "smoke", "plugins": [offering(Unlucky)]}
    [(page, comparison)] = relightlab.sweep(file, given, **options).comparisons.items()
    assert "shaky-seed1 diverged, and is left out" in page.read_text("utf-8")
    later = relightlab.compare(tmp_path / "out")
    for format in ("table", "markdown", "latex", "csv", "html"):
        assert "shaky-seed1 diverged" in " ".join(comparison.render(format).split())
        assert "shaky-seed1 has not finished" in " ".join(later.render(format).split())
    relightlab.sweep(file, [*given, "seed=0"], only=["shaky"], **options)
    assert "shaky-seed1 has not finished" in page.read_text("utf-8")


def test_each_run_is_freed_before_the_next(tmp_path):
    built, alive = [], []

    class Tracked(Renderer):
        name = "tracked"
        needs = ("source_image",)
        gives = {"image": 3}

        def prepare(self, captures):
            alive.append(sum(reference() is not None for reference in built))
            built.append(weakref.ref(self))
            self.cycle = [self]

        def forward(self, layers):
            return {"image": layers["source_image"]}

    class Plugin:
        @hookimpl
        def relightlab_components(self):
            return [Tracked]

    file = write(tmp_path, "experiments: [copy_input]\nseeds: [0, 1]")
    gc.disable()
    try:
        sweep(file, tmp_path / "out", [*ONE_STEP, "model.renderer.type=tracked"], [Plugin()])
    finally:
        gc.enable()
    assert alive == [0, 0]


def test_a_grid_over_the_protocol_gives_a_comparison_for_each(tmp_path):
    file = write(tmp_path, "experiments: [copy_input]\ngrid: {eval.max_pairs: [2, 3]}")
    result = sweep(file, tmp_path / "out")
    assert {page.name: one.protocol["pairs"] for page, one in result.comparisons.items()} == {
        "comparison.html": 2,
        "comparison-2.html": 3,
    }


def test_a_runs_settings_are_loaded_once(tmp_path, monkeypatch):
    load = Mock(wraps=budget.load_experiment)
    monkeypatch.setattr(budget, "load_experiment", load)
    file = write(tmp_path, "experiments: [copy_input]\nprotocol: mine-1\noverrides: [preset=smoke]")
    [run] = sweep(file, tmp_path / "out", ["eval.metrics.lpips=null"]).runs
    assert run.config["eval"]["protocol"] == "mine-1" and load.call_count == 1


def test_wandbs_own_group_holds_in_a_sweep(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_GROUP", "mine")
    sweep(write(tmp_path, "experiments: [copy_input]"), tmp_path / "out")
    [record] = (tmp_path / "out").rglob("run.json")
    assert relightlab.Run(record.parent).config["wandb"]["group"] == "mine"


def test_runs_that_share_a_wandb_name_get_their_folders_and_stay_the_same_runs(tmp_path):
    file = write(tmp_path, "experiments: [copy_input]\nseeds: [0, 1]")
    first = sweep(file, tmp_path / "out", [*ONE_STEP, "wandb.name=try", "wandb.tags=[a]"])
    assert [run.config["wandb"]["name"] for run in first.runs] == [f"try-copy_input-seed{i}" for i in (0, 1)]
    assert len(relightlab.compare(first.runs).rows) == 1
    again = sweep(file, tmp_path / "out", [*ONE_STEP, "wandb.name=other", "wandb.tags=[b]"])
    assert [run.record["id"] for run in again.runs] == [run.record["id"] for run in first.runs]


def test_names_that_coincide_as_folders_stay_apart(tmp_path):
    rows = "experiments: [{experiment: copy_input, name: 'a/b'}, {experiment: copy_input, name: '%s'}]"
    result = sweep(write(tmp_path, rows % "A:B"), tmp_path / "out", ONE_STEP)
    assert len({run.path.name.lower() for run in result.runs}) == 2
    with pytest.raises(RelightError, match="2 rows named `a/b`"):
        sweep(write(tmp_path, rows % "a/b"), tmp_path / "again")


def test_the_command_line_fixes_an_axis_and_grid_values_keep_their_type(tmp_path):
    file = write(
        tmp_path,
        "experiments: [copy_input]\nseeds: [0, 1]\ngrid:\n  train.steps: [1, 2]\n"
        "  model.refiner: [null, {type: 'null', widths: [4, 8]}]\n",
    )
    jobs = list_jobs(read_sweep(file), file, ["seed=7", "train.steps=3"])
    trees = [parse_overrides(job.overrides) for job in jobs]
    assert [(tree["seed"], tree["train"]["steps"], tree["model"]["refiner"]) for tree in trees] == [
        ("7", "3", None),
        ("7", "3", {"type": "null", "widths": ["4", "8"]}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no experiment"),
        ("experiment: [copy_input]", "Did you mean `experiments`"),
        ("experiments: [copy_inptu]", "Did you mean `copy_input.yaml`"),
        ("experiments: [{name: a}]", r"experiments\[0\].experiment` is not set"),
        ("experiments: [copy_input]\noverrides: [{seed: 1}]", "Write key=value"),
        ("experiments: [copy_input]\ngrid: {optimizer: {lr: [1]}}", "`grid.optimizer` must be a list"),
        ("experiments: [copy_input]\nseeds: [1, 1]", "`seeds` holds a value twice"),
        ("experiments: [copy_input]\nseeds: 3", "`seeds` must be a list"),
        (
            "experiments: [copy_input]\ngrid:" + "".join(f"\n  k{i}: [1, 2]" for i in range(60)),
            "past the limit",
        ),
        pytest.param(
            f"experiments: [direct, sipr]\nsearch: {{factors: {list(range(1, 502))}}}",
            "`search.factors` makes up to 1,002 trials, past the limit",
            id="factors",
        ),
        pytest.param(
            "experiments: [direct]\nscore_on:" + "".join(f"\n  k{i}: {{}}" for i in range(101)),
            "`score_on` has 101 entries, past the limit",
            id="score_on",
        ),
        pytest.param(
            f"experiments: [direct]\noverrides: {['seed=1'] * 101}",
            "`overrides` has 101 entries, past the limit",
            id="overrides",
        ),
        ("experiments: !!python/object/apply:os.getcwd []", "not readable YAML"),
        ("extends: ours_dssim.yaml", "relightlab run"),
        ("experiments: [copy_input]\nfolds: 1", "`folds` must be at least 2"),
        ("experiments: [copy_input]\nfolds: 3\ngrid: {data.test_fold: [[1, 2]]}", "Keep `folds`"),
        ("experiments: [copy_input]\nsearch: {factors: [1, 1]}", "two or more different numbers"),
        ("experiments: [{run: 'pretrained:portrait', steps: 3}]", "only scored"),
        (
            "experiments: [copy_input]\nscore_on: {a: {overrides: [train.steps=1]}}",
            "`score_on.a` sets `train.steps`",
        ),
        ("experiments: [copy_input]\nscore_on: {a: {photo: {}}}", "Did you mean `photos`"),
    ],
)
def test_a_bad_file_is_named_with_its_fix(tmp_path, text, message):
    with pytest.raises(RelightError, match=f"grid.yaml.*{message}"):
        list_jobs(read_sweep(file := write(tmp_path, text)), file)


def test_run_points_to_sweep_for_a_sweep_file(done):
    with pytest.raises(RelightError, match="relightlab sweep"):
        relightlab.run(done[0])


def test_shipped_sweeps_are_found_and_listed_apart_from_experiments(tmp_path, monkeypatch):
    shipped = shutil.copytree(SHIPPED, tmp_path / "shipped")
    write(shipped, "experiments: [copy_input.yaml]", "one_row.yaml")
    monkeypatch.setattr("relightlab.config.loading.SHIPPED", shipped)
    monkeypatch.chdir(tmp_path)
    listed = CliRunner().invoke(app, ["list", "sweep"]).stdout
    assert "one_row.yaml" in listed and "ours_dssim.yaml" not in listed
    result = sweep("experiments/one_row.yaml", None, ONE_STEP)
    assert [run.path.as_posix() for run in result.runs] == ["runs/one_row/copy_input-seed0"]


def test_a_row_starts_from_an_earlier_one_of_its_seed(domes, tmp_path):
    rows = "[ours_l1, {experiment: ours_l2, init_from: {encoder: ours_l1}, overrides: [model.encoder.frozen=true]}]"
    overrides = [*domes, *ONE_STEP, "eval.metrics.lpips=null"]
    runs = sweep(write(tmp_path, f"experiments: {rows}\nseeds: [0, 1]"), tmp_path / "runs", overrides).runs
    heads = [run.weights()["encoder.unet.up.head.weight"] for run in runs]
    assert heads[0].equal(heads[1]) and heads[2].equal(heads[3]) and not heads[0].equal(heads[2])
    with pytest.raises(RelightError, match="`ours_l3`, which is no earlier row"):
        sweep(
            write(tmp_path, f"experiments: {rows.replace(': ours_l1', ': ours_l3')}"),
            tmp_path / "b",
            overrides,
        )
