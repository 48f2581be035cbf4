"""A result knows what made it: no stale score, and no refusal where nothing has changed."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import FIXTURES, StopAt, same_weights, write_yale

import relightlab
from relightlab import RelightError, Renderer, Run
from relightlab.interfaces.revisions import code_of
from relightlab.registry import Registry
from relightlab_datasets.yale import YaleB
from relightlab_physics.renderer import Lambertian

BRIEF = ["train.steps=2", "eval.splits=[test]", "eval.max_pairs=2", "eval.metrics.lpips=null"]
PLUGIN = '''
import torch
from relightlab import Capture, Dataset, Frames, Loss, Renderer, hookimpl

def gain():
    return 0.5

def frames(capture):
    generator = torch.Generator().manual_seed(int(capture.subject))
    return gain() * torch.rand(4, 3, 32, 32, generator=generator)

class Noise(Dataset):
    name = "noise"

    def captures(self):
        return [Capture(str(number), str(number), version="1") for number in range(3)]

    def load(self, capture):
        return Frames(frames(capture), torch.eye(4)[:, 1:] + 0.3, list("abcd"))

class Dim(Renderer):
    """Darkens."""
    name, needs, gives = "dim", ("albedo",), {"image": 3}

    def forward(self, layers):
        return {"image": 0.9 * layers["albedo"]}

class Cubed(Loss):
    name = "cubed"

    def forward(self, prediction, target, mask):
        return ((prediction - target).abs() ** 3).mean((1, 2, 3))

@hookimpl
def relightlab_components():
    return [Noise, Dim, Cubed]
'''
DIM = "model: {encoder: {type: grouped_unet}, renderer: {type: dim}}\nlosses: {image: {type: l1}}"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PLUGIN)
    Path("dim.yaml").write_text(DIM)
    Path("study.yaml").write_text("experiments: [dim.yaml]")


def edit(old, new, file="mine.py"):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def run(out, experiment="dim.yaml", *overrides, plugins=()):
    return relightlab.run(
        experiment, [*BRIEF, *overrides], out=out, preset="smoke", plugins=["mine.py", *plugins]
    )


def stopped(out, experiment="dim.yaml", *overrides):
    with pytest.raises(KeyboardInterrupt):
        run(out, experiment, *overrides, plugins=[StopAt(2)])
    return Run(out)


def sweep(*overrides):
    return relightlab.sweep(
        "study.yaml", [*BRIEF, *overrides], out="out", preset="smoke", plugins=["mine.py"]
    )


def as_format_1(run, **sources):
    """The folder as the release wrote it."""
    record, results = json.loads((run.path / "run.json").read_text()), run.results
    for description in (*record["data"].values(), results["test"]["protocol"]):
        description["fingerprint"] = description.pop("aliases", {}).get(
            "format_1", description["fingerprint"]
        )
    record = {key: value for key, value in record.items() if key not in ("code", "ancestors", "seen")}
    (run.path / "run.json").write_text(json.dumps(record | {"format_version": 1}))
    (run.path / "results.json").write_text(json.dumps(results))
    return run.path


def test_a_sweep_does_not_pass_off_the_scores_of_older_code(domes):
    first = sweep(*domes).runs[0]
    edit('"""Darkens."""', '"""Makes darker."""  # by a tenth')
    edit("return 0.5", "return 0.4")  # which the renderer does not use
    assert sweep(*domes).runs[0].record["id"] == first.record["id"]
    edit("0.9 *", "0.2 *")
    with pytest.raises(RelightError, match="dim-seed0 was made with other code of the renderer dim"):
        sweep(*domes)


def test_seeds_of_different_code_are_not_averaged(domes):
    runs = [run("a", "dim.yaml", *domes), run("b", "dim.yaml", *domes, "seed=1")]
    edit("0.9 *", "0.2 *")
    comparison = relightlab.compare([*runs, run("c", "dim.yaml", *domes, "seed=2")])
    assert [len(row.runs) for row in comparison.rows] == [2, 1]
    assert "code(renderer.dim)=" in str(comparison)


def test_a_run_is_not_resumed_with_other_code(domes):
    begun = stopped("a", "dim.yaml", *domes)
    edit("0.9 *", "0.2 *")
    with pytest.raises(RelightError, match="other code of the renderer dim"):
        relightlab.resume(begun, plugins=["mine.py"])
    edit("0.2 *", "0.9 *")
    assert relightlab.resume(begun, plugins=["mine.py"]).finished


def test_a_changed_metric_is_another_protocol(domes):
    settings = [*domes, "eval.metrics.cubed.type=cubed"]
    first = sweep(*settings).runs[0]
    edit("** 3", "** 4")
    with pytest.raises(RelightError, match="other code of the metric cubed"):
        sweep(*settings)
    with pytest.raises(RelightError, match=r"metrics\.cubed\.code"):
        relightlab.compare([first, run("b", "dim.yaml", *settings)])


def test_a_shipped_component_is_known_by_its_revision(domes, monkeypatch):
    Path("study.yaml").write_text("experiments: [ours_dssim]")
    first = sweep(*domes).runs[0]
    monkeypatch.setattr(Lambertian, "revision", 2)
    with pytest.raises(RelightError, match="revision 1 of the renderer lambertian"):
        sweep(*domes)
    monkeypatch.setattr(YaleB, "revision", 2)
    with pytest.raises(RelightError, match="fingerprint of the data"):
        relightlab.compare([first, run("b", "copy_input", *domes)])


def test_the_hash_follows_the_authors_other_modules(monkeypatch):
    def hashed():
        sys.modules.pop("my_helpers", None)
        return code_of(Registry(["mine.py"]).find("renderer", "dim", "").component)["hash"]

    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_helpers.py").write_text("def factor():\n    return 0.9\n")
    edit('return {"image": 0.9 *', 'from my_helpers import factor\n        return {"image": factor() *')
    before = hashed()
    edit("def", "# A remark.\ndef", "my_helpers.py")
    assert hashed() == before
    edit("0.9", "0.8", "my_helpers.py")
    assert hashed() != before


def test_a_class_without_a_file_is_new_code_unless_it_declares_a_revision(capsys):
    def typed(text):
        cell = {"__name__": "a_notebook"}
        exec(text, cell)
        assert code_of(cell["Noise"]) == code_of(cell["Noise"])
        return code_of(cell["Noise"])

    assert typed(PLUGIN) != typed(PLUGIN)
    assert capsys.readouterr().err.count("Noise has no source file") == 2
    declared = PLUGIN.replace('name = "noise"', 'name, revision = "noise", 7')
    assert typed(declared) == typed(declared) != typed(declared.replace("7", "8"))
    assert not capsys.readouterr().err


def test_the_hash_covers_the_arguments_of_a_factory():
    def make(factor):
        class Scaled(Renderer):
            def forward(self, layers):
                return {"image": factor * layers["source_image"]}

        return code_of(Scaled)

    assert make(1) == make(1) != make(2)


@pytest.mark.parametrize(
    ("old", "new"), [("return 0.5", "return 0.25"), ("(frames(capture)", "(frames(capture) / 2")]
)
def test_a_changed_loader_is_other_data(old, new):
    first = run("a", "copy_input", "data.type=noise")
    edit(old, new)
    second = run("b", "copy_input", "data.type=noise")
    assert second.results["test"]["l1"] == pytest.approx(first.results["test"]["l1"] / 2, rel=0.01)
    with pytest.raises(RelightError, match="fingerprint of the data"):
        relightlab.compare([first, second])


def test_a_loader_that_gives_the_same_frames_is_the_same_data():
    first = run("a", "copy_input", "data.type=noise")
    edit("return 0.5", "return 1 / 2")
    assert len(relightlab.compare([first, run("b", "dim.yaml", "data.type=noise")]).rows) == 2


def test_a_plugins_run_of_format_1_compares_while_its_file_is_the_same():
    old = as_format_1(run("a", "copy_input", "data.type=noise"))
    assert len(relightlab.compare([old, run("b", "copy_input", "data.type=noise", "seed=1")]).rows) == 1
    edit("return 0.5", "return 0.25")
    with pytest.raises(RelightError, match="fingerprint of the data"):
        relightlab.compare([old, run("c", "copy_input", "data.type=noise")])


def test_the_released_run_compares_with_a_new_one():
    new = relightlab.run("copy_input", ["eval.metrics.lpips=null"], out="new", preset="smoke")
    assert len(relightlab.compare([FIXTURES / "run_v1", new]).rows) == 2


CHAIN = "experiments: [ours_l1, {experiment: ours_l2, init_from: {encoder: ours_l1}}]"


def test_a_row_does_not_outlive_its_parent(domes):
    Path("study.yaml").write_text(CHAIN)
    sweep(*domes)
    shutil.rmtree("out/ours_l1-seed0")
    assert not sweep(*domes).failed  # the same weights again
    shutil.rmtree("out/ours_l1-seed0")
    edit("[ours_l1,", "[{experiment: ours_l1, overrides: [optimizer.lr=0.1]},", "study.yaml")
    result = sweep(*domes)
    assert [run.path.name for run in result.runs] == ["ours_l1-seed0"]
    assert "started from other weights" in result.failed[Path("out/ours_l2-seed0")]
    assert "ours_l2 started from an earlier ours_l1" in " ".join(str(relightlab.compare("out")).split())
    with pytest.raises(RelightError, match="ours_l2-seed0 started from other weights"):
        sweep(*domes)


def test_seeds_with_parents_of_their_own_are_one_row_wherever_they_lie(domes):
    Path("study.yaml").write_text(f"{CHAIN}\nseeds: [0, 1]")
    (comparison,) = sweep(*domes).comparisons.values()
    assert [len(row.runs) for row in comparison.rows] == [2, 2]
    Path("out").rename("moved")
    assert not relightlab.sweep("study.yaml", [*BRIEF, *domes], out="moved", preset="smoke").failed


@pytest.mark.parametrize("released", [["*-seed0"], ["*-seed0", "ours_l1-seed1"], ["*"]])
def test_seeds_of_a_sweep_that_began_in_format_1_are_one_row(domes, released):
    Path("study.yaml").write_text(f"{CHAIN}\nseeds: [0, 1]")
    sweep(*domes)
    for folder in {one for pattern in released for one in Path("out").glob(pattern) if one.is_dir()}:
        as_format_1(Run(folder))
    Path("out").rename("moved")
    assert [len(row.runs) for row in relightlab.compare("moved").rows] == [2, 2]
    edit("lr: 0.01", "lr: 0.02", "moved/ours_l1-seed1/config.yaml")
    assert [len(row.runs) for row in relightlab.compare("moved").rows] == [1, 1, 1, 1]


def test_pair_offsets_that_format_1_stored_resolved_divide_no_row(cli):
    assert cli("data", "render", "--preset", "smoke", "-o", "captures")[0] == 0
    folder = ["data.type=folder", "data.root=captures"]
    old = as_format_1(run("old", "copy_input", *folder, "data.pair_offsets=[7]"))
    assert len(relightlab.compare([old, run("new", "copy_input", *folder, "seed=1")]).rows) == 1


def test_data_may_move_but_not_change(cli):
    settings = ["data.type=yale_b", f"data.root={write_yale(Path('here'))}"]
    whole, begun = run("whole", "ours_l1", *settings), stopped("a", "ours_l1", *settings)
    Path("here").rename("there")
    assert "data.root" in cli("resume", "a")[2]
    assert "keeps its settings" in cli("resume", "a", "data.root=there", "train.steps=9")[2]
    assert "subjects differ" in cli("resume", "a", f"data.root={write_yale(Path('other'), (1, 3, 4, 9))}")[2]
    assert cli("resume", "a", "data.root=there")[0] == 0
    assert same_weights(begun, whole)
    assert relightlab.evaluate(begun, ["eval.max_pairs=2"])["l1"] == whole.results["test"]["l1"]


def test_a_sweep_over_a_capture_folder_continues_after_a_remark_and_a_move(cli):
    assert cli("data", "render", "--preset", "smoke", "-o", "captures")[0] == 0
    first = sweep("data.type=folder", "data.root=captures").runs[0]
    old = as_format_1(Run(shutil.copytree(first.path, "old")))
    assert len(relightlab.compare([first, old]).rows) == 2
    edit("version", "# Taken on Monday.\nversion", "captures/capture.yaml")
    Path("captures").rename("elsewhere")
    assert sweep("data.type=folder", "data.root=elsewhere").runs[0].record["id"] == first.record["id"]
    assert relightlab.compare([first, run("b", "copy_input", "data.type=folder", "data.root=elsewhere")])


def test_eval_writes_a_run_that_compares(trained, cli):
    assert (
        cli("eval", trained.path, "eval.metrics.si_mse.type=si_mse", "name=again", "--out", "again")[0] == 0
    )
    old, new = relightlab.compare([trained, "again"]).rows
    assert new.mean("dssim") == old.mean("dssim") and 0 < new.mean("si_mse") <= new.mean("l2")
    assert same_weights(Run("again"), trained) and Run("again").report.is_file()


def test_eval_on_other_data_records_what_trained_the_weights(trained):
    stage = ["data.type=virtual_stage", "eval.metrics.lpips=null"]
    relightlab.evaluate(trained, stage, out="across")
    assert Run("across").config["train"]["data"]["type"] == "yale_b"
    assert len(relightlab.compare(["across", relightlab.run("copy_input", stage, preset="smoke")]).rows) == 2


def test_untrained_weights_are_not_scored_unasked(trained):
    settings = ["train.steps=0", f"model.refiner.init_from={trained.path}"]
    with pytest.raises(RelightError, match=r"encoder would be scored with untrained weights.*eval"):
        relightlab.run(trained.path / "config.yaml", settings, out="again")


def test_the_hash_covers_the_guidance_that_a_file_derives():
    def hashed(factor):
        Path("mine.py").write_text(
            f"{PLUGIN}\n@hookimpl\ndef relightlab_guidance():\n    return [] * {factor}\n"
        )
        return Registry(["mine.py"]).code("renderer dim")["hash"]

    assert hashed(1) == hashed(1) != hashed(2)


def test_code_that_differs_only_in_a_helper_module_is_shown_to_differ(domes, monkeypatch):
    monkeypatch.syspath_prepend(".")
    edit("import torch", "import torch\nfrom dim_helper import FACTOR")
    edit("0.9 *", "FACTOR *")
    for out, factor in (("a", "0.9"), ("b", "0.25")):
        Path("dim_helper.py").write_text(f"FACTOR = {factor}")
        monkeypatch.delitem(sys.modules, "dim_helper", raising=False)
        run(out, "dim.yaml", *domes)
    shown = re.findall(r"code\(renderer.dim\)=(\w+)", str(relightlab.compare(["a", "b"])))
    assert len(set(shown)) == 2
