"""The manual's code runs, its generated files are current, and its site stands alone."""

import copy
import json
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import torch
import yaml
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort
from support import YALE_LAMPS, astronaut_photo, blotches, log, offering, sphere, write_photos

import relightlab
from relightlab.config.json_schema import experiment_schema
from relightlab.config.loading import SHIPPED, read_yaml
from relightlab.data import write_image
from relightlab.nn import masked_mean
from relightlab.physics import direction, lambert
from relightlab.registry import Registry
from relightlab.testing import ContractError, check_component
from tools.reference import generated_files

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save this as\s`(\S+)`:\n\n)?```(\w*)\n(.*?)```", re.DOTALL)


def follow(text, cli, *overrides):
    """Save each file that the text says to save, and run its shell commands.

    Returns what each printed; for a script, its variables.
    """
    printed = []
    for file, language, code in BLOCK.findall(text):
        if file:
            Path(file).write_text(code)
        for program, *arguments in map(shlex.split, code.splitlines() if language == "sh" else ()):
            if program == "cp":
                shutil.copy(*arguments)
            elif program == "python":
                printed.append(runpy.run_path(*arguments))
            elif program == "pytest":
                (tests,) = (runpy.run_path(path) for path in Path().glob("test_*.py"))
                (test,) = (tests[name] for name in tests if name.startswith("test_"))
                test()
            else:
                assert program == "relightlab"
                status, out, err = cli(
                    *arguments, *(() if arguments[0] in ("data", "compare", "relight") else overrides)
                )
                assert status == 0, err
                printed.append(out)
    return printed


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_the_tutorial_leads_from_an_empty_folder_to_a_row(cli, empty_folder, monkeypatch):
    text = (ROOT / "docs/getting-started/tutorial.md").read_text()
    _, _, _, table, _ = follow(text, cli)
    del sys.modules["glossy"]
    assert all(
        re.search(rf"^\| {row} ", table, re.MULTILINE) for row in ("glossy", "matte", r"ours\\?_dssim")
    )
    assert Path("runs/trial/comparison.html").is_file()

    monkeypatch.syspath_prepend("glossy")
    runpy.run_path("glossy/test_glossy.py")["test_the_renderer_keeps_its_contract"]()
    broken = sys.modules.pop("relightlab_glossy").Glossy
    broken.needs = ("normals", "target_light")
    with pytest.raises(ContractError) as fault:
        check_component(broken)
    assert f"ContractError: {fault.value}\n" in text


def test_the_examples_of_each_kind_train_and_keep_their_contracts(cli, empty_folder):
    normals, _ = sphere(40, 40, radius=1.6)
    for number, name in enumerate(("anna", "ben", "cleo")):
        Path("portraits", name).mkdir(parents=True)
        for azimuth, elevation in YALE_LAMPS:
            frame = blotches(40, 40, number) * lambert(normals, direction(azimuth, elevation))
            write_image(Path("portraits", name, f"{azimuth}_{elevation}.png"), frame.expand(3, -1, -1))
    text = (ROOT / "docs/extending/plugins.md").read_text()
    examples = text[text.index("## Every component") : text.index("## Testing")]
    write_image("photo.jpg", astronaut_photo())
    _, with_metric, _, checked, *_ = follow(examples, cli, "eval.metrics.lpips=null", "eval.splits=[test]")
    assert Path("relit.jpg").is_file()
    assert "faulty: 0" in checked
    assert "huber" in with_metric.splitlines()[0]
    names = {name: value for file in Path().glob("*.py") for name, value in runpy.run_path(file).items()}
    exec(BLOCK.search(text, text.index("## Testing"))[3], names)
    check_component(names["Gain"])
    check_component(names["Vignette"])
    check_component(names["GreenScreen"])


def test_the_architecture_page_shows_the_layers_of_the_contract():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(
        r"^\| (`.*?`) \|", (ROOT / "docs/extending/development.md").read_text("utf-8"), re.MULTILINE
    )
    assert ["__main__", *(row.replace("`", "").replace(",", " |") for row in rows)] == layers


def reference():
    pytest.importorskip(
        "typer", "0.31", reason="the reference is written with the help texts of a newer typer"
    )
    return generated_files()


def test_the_reference_has_every_command_and_public_name(cli):
    files = reference()
    for group in ((), ("data",)):
        commands = re.findall(r"^  (\S+)  ", cli(*group, "--help")[1].partition("Commands:")[2], re.MULTILINE)
        assert commands
        for command in set(commands) - {"data"}:
            assert f"\n## {' '.join([*group, command])}\n" in files["reference/commands.md"]
    for name in relightlab.__all__:
        assert f"\n### `{name}`\n" in files["reference/api.md"]


def recipe(title):
    sections = (ROOT / "docs/extending/training.md").read_text().split("\n## ")
    return next(section for section in sections if section.startswith(title))


def test_the_diffusion_recipe_trains_and_its_sampler_follows_its_training_target(cli, empty_folder):
    *_, table = follow(recipe("A diffusion model"), cli, "eval.metrics.lpips=null")
    assert "steps=2" in table and "steps=8" in table and "oracle" not in table
    diffusion = runpy.run_path("diffusion.py")["Diffusion"]
    check_component(diffusion)

    part, (render, target) = diffusion(), torch.rand(2, 3, 3, 8, 8)
    part.velocity = lambda state, angle, _: (angle.cos() * state - (target - render) / 0.1) / angle.sin()
    given = part.forward_train({"image": render}, {"image": target})
    assert torch.allclose(given["velocity"], given["true_velocity"], atol=0.01)
    assert torch.allclose(part({"image": render})["image"], target, atol=1e-5)


def test_the_recipe_for_unlabelled_photos_trains_on_them(cli, empty_folder):
    write_photos(Path("portraits"))
    follow(recipe("Unlabelled photos"), cli, "eval.splits=[]", "eval.metrics.lpips=null")
    cycle, steady = (
        log(relightlab.Run(f"runs/{name}"))[0]["loss/wild/cycle"] for name in ("cycle", "steady")
    )
    assert cycle > 0 and steady > 0 and cycle != steady


def test_the_recipe_recovers_a_rendered_faces_light_within_five_degrees(cli, empty_folder):
    _, names = follow(recipe("A photo's light"), cli, "eval.metrics.lpips=null")
    true = names["frames"].lights[names["lamp"]]
    found, start = (
        torch.cosine_similarity(light, true, dim=0).acos().rad2deg()
        for light in (names["found"], direction(0, 0))
    )
    assert found < 5 and start > 30


def test_the_generated_files_are_current():
    stale = [name for name, text in reference().items() if (ROOT / "docs" / name).read_text("utf-8") != text]
    assert not stale, "Run `nox -s reference`."


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(experiment_schema(entry.component for entry in Registry().all())))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_takes_every_shipped_experiment_and_a_runs_settings(validator, trained):
    for path in (*SHIPPED.glob("*.yaml"), trained.path / "config.yaml"):
        if "experiments" not in (tree := read_yaml(path)):
            assert [error.message for error in validator.iter_errors(tree)] == [], path


@pytest.mark.parametrize(
    ("good", "right", "wrong"),
    [
        ("train: {steps: 5}", "steps", "step"),
        ("train: {steps: 5}", "5", "-5"),
        ("train: {steps: '${vars.steps}'}", "${vars.steps}", "many"),
        ("optimizer: {type: sgd}", "sgd", "adam"),
        ("train: {sources: {wild: {share: 1, data: {type: yale_b}}, old: null}}", "yale_b", "l1"),
        ("train: {sources: {wild: {share: 1}}}", "share", "shar"),
        ("model: {refiner: [{lr: 1}, {frozen: true}]}", "frozen", "frozn"),
        ("model: {refiner: {'1': {frozen: true}}}", "frozen", "frozn"),
        ("optimizer: {betas: [0.5, 0.9]}", ", 0.9", ""),
        ("model: {encoder: {type: grouped_unet}}", "grouped_unet", "lambertian"),
        ("model: {encoder: {type: timm, backbone: resnet18}}", "timm", "grouped_unet"),
        ("model: {encoder: {backbone: resnet18}, refiner: null}", "backbone", "backbon"),
        ("losses: {mine: {type: l1, weight: 2}, other: null}", "2", "-2"),
        ("data: {type: yale_b, augment: {zoom: 0.1}}", "zoom", "zom"),
        ("presets: {paper: {seed: 1}}", "paper", "papr"),
        ("presets: {paper: {seed: 1}}", "seed", "sed"),
        ("stages: [{name: first, train: {steps: 1}}]", "steps", "step"),
        ("stages: {first: {data: {augment: {mix: 1}}}, second: null}", "augment: {mix: 1}", "size: 64"),
    ],
)
def test_the_schema_finds_mistakes(validator, good, right, wrong):
    assert validator.is_valid(yaml.safe_load(good))
    assert not validator.is_valid(yaml.safe_load(good.replace(right, wrong)))


def test_the_site_refuses_broken_links_and_needs_no_other_host(tmp_path):
    (tmp_path / "docs").mkdir()
    for file in ("mkdocs.yml", "docs/site_hooks.py"):
        shutil.copy(ROOT / file, tmp_path / file)
    (tmp_path / "README.md").write_text("# Home\n\nSee [this](docs/new.md#a--b).\n")
    (tmp_path / "code.py").write_text("found = x[0](y)\n")
    page = tmp_path / "docs" / "new.md"
    page.write_text("# New\n\n## A & b\n\n[Code](../code.py) and [home](../README.md).")

    def site():
        build(load_config(str(tmp_path / "mkdocs.yml"), strict=True, nav=["index.md", "new.md"]))
        return {path.name: path.read_text("utf-8") for path in (tmp_path / "site").rglob("*.html")}

    pages = site()
    assert 'href="new.html#a--b"' in pages["index.html"] and "found" in pages["code.py.html"]
    assert 'href="source/code.py.html"' in pages["new.html"]
    assert not re.findall(r'<(?:link|script|img)[^>]*"(?:https?:)?//[^>]*>', "".join(pages.values()))
    page.write_text(page.read_text().replace("code.py", "gone.py"))
    with pytest.raises(Abort):
        site()


def test_the_mean_teacher_starts_as_the_model_that_the_stage_before_left(empty_folder):
    text = (ROOT / "docs/extending/training.md").read_text("utf-8")
    names = {"copy": copy, "torch": torch, "GeneralLoss": relightlab.GeneralLoss, "masked_mean": masked_mean}
    exec(BLOCK.search(text, text.index("## A mean teacher"))[3], names)
    alike = []

    class Watched(names["MeanTeacher"]):
        def forward(self, layers, guidance):
            alike.append(all(map(torch.equal, self.teacher.parameters(), self.model.parameters())))
            return super().forward(layers, guidance)

    stages = "stages=[{name: first}, {name: second, losses: {teacher: {type: mean_teacher}}}]"
    settings = [stages, "train.steps=2", "eval.splits=[]", "eval.metrics.lpips=null"]
    relightlab.run("ours_l1", settings, preset="smoke", plugins=[offering(Watched)])
    assert alike[-2:] == [True, False]
    check_component(names["MeanTeacher"], before=["grouped_unet"])
