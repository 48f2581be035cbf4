import csv
import io
import json
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
from scipy import stats
from support import COMMAND, offering, same_weights, write_yale
from torch import nn

import relightlab
from relightlab import RelightError, Renderer, hookimpl
from relightlab.config.loading import SHIPPED
from relightlab.photos.scoring.scores import describe_pipeline
from relightlab.registry import Registry
from relightlab.sweeps.budget import load_job, trained_stages
from relightlab.sweeps.file import read_sweep
from relightlab.sweeps.jobs import list_jobs

SWEEP = """
protocol: domes v1
experiments:
  - {experiment: direct, name: a}
  - {experiment: copy_input, name: copy}
  - {run: stored, name: stored}
overrides:
  [preset=smoke, data.type=yale_b, data.size=32, "data.pair_offsets=[7]",
  "eval.splits=[test]", eval.max_pairs=7, train.validations=1]
folds: 3
search: {factors: [0.001, 1], length: 0.5}
score_on:
  stage: {overrides: [data.type=virtual_stage, data.subjects=4, data.lights=8]}
"""
LEAN = ["eval.metrics.lpips=null", "eval.metrics.ms_dssim=null"]


class Starts:
    def __init__(self):
        self.names = []

    @hookimpl
    def relightlab_run_start(self, run, step):
        self.names.append(run.path.name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    write_yale(folder / "people", (1, 2, 3, 4, 5, 9, 11))
    (folder / "folds.yaml").write_text(SWEEP)
    small = [
        "data.subjects=4",
        "data.lights=8",
        "eval.splits=[val]",
        "eval.metrics.si_mse.type=si_mse",
        *LEAN,
    ]
    relightlab.run("direct", small, preset="smoke", out=folder / "stored")
    return folder


def sweep(home, out, overrides=(), **options):
    given = [f"data.root={home / 'people'}", *LEAN, *overrides]
    return relightlab.sweep(home / "folds.yaml", given, out=out, **options)


@pytest.fixture(scope="module")
def done(home):
    result = sweep(home, home / "out")
    assert not result.failed
    return result


@pytest.fixture
def copied(done, tmp_path):
    return shutil.copytree(done.path, tmp_path / "out")


def pair_scores(folder, name):
    files = sorted(folder.glob(f"{name}-fold*/scores_test.csv"))
    return [
        [(line["subject"], float(line["dssim"])) for line in csv.DictReader(io.StringIO(file.read_text()))]
        for file in files
    ]


def test_each_fold_has_its_own_seed_and_people(done):
    own = [run for run in done.runs if run.config["name"] == "a"]
    assert [run.path.name for run in own] == ["a-fold1-seed0", "a-fold2-seed1", "a-fold3-seed2"]
    tested = [run.record["data"]["test"]["subjects"] for run in own]
    assert sorted(name for names in tested for name in names) == [
        f"yaleB{n:02d}" for n in (1, 2, 3, 4, 5, 9, 11)
    ]
    for run, names in zip(own, tested, strict=True):
        assert not any(set(names) & set(seen["subjects"]) for seen in run.record["seen"])


def test_folds_are_one_row_whose_mean_is_over_all_pairs(done):
    comparison = relightlab.compare(done.path)
    assert [(row.name, len(row.runs)) for row in comparison.rows] == [("a", 3), ("copy", 3), ("stored", 3)]
    for row in comparison.rows:
        values = [value for fold in pair_scores(done.path, row.name) for _, value in fold]
        assert row.mean("dssim") == pytest.approx(statistics.mean(values), abs=1e-6)
    assert "21 pairs of 7 subjects at 32×32, in 3 folds, by the protocol domes v1" in str(comparison)


def test_differences_are_no_surer_than_students_over_subjects_and_a_stored_run_is_not_tested(done):
    comparison = relightlab.compare(done.path, against="copy")

    def by_subject(name):
        lines = [line for fold in pair_scores(done.path, name) for line in fold]
        return [statistics.mean(v for s, v in lines if s == subject) for subject in sorted(dict(lines))]

    alone = stats.ttest_rel(by_subject("a"), by_subject("copy"))
    found = comparison.difference(comparison.rows[0])
    low, high = alone.confidence_interval()
    assert found.mean == pytest.approx((low + high) / 2, abs=1e-6)
    assert found.p >= alone.pvalue * 0.99 and found.interval[0] <= low + 1e-6
    assert comparison.adjusted_p == {frozenset(("a", "copy")): pytest.approx(found.p)}
    assert comparison.verdict(comparison.rows[2]) == "needs seeds"


def test_the_search_sees_only_validation_and_its_best_rate_trains(done):
    trials = [relightlab.Run(path) for path in sorted(done.path.glob(".search/*/"))]
    assert [(run.config["optimizer"]["lr"], run.results["training"]["steps"]) for run in trials] == [
        (1e-5, 2),
        (0.01, 2),
    ]
    assert all("test" not in run.results and run.config["data"]["test_fold"] == [1, 3] for run in trials)
    best = min(trials, key=lambda run: run.results["val"]["dssim"]).config["optimizer"]["lr"]
    assert {run.config["optimizer"]["lr"] for run in done.runs if run.config["name"] == "a"} == {best}


def test_a_sweep_goes_on_with_what_is_missing_and_a_partial_row_is_named(home, done, copied):
    shutil.rmtree(copied / "a-fold2-seed1")
    partial = relightlab.compare(copied)
    assert [row.name for row in partial.rows] == ["copy", "stored"]
    assert relightlab.compare(copied, on="stage").partial == {"a": [2]}
    assert "a lacks fold 2, and is left out" in " ".join(str(partial).split())
    (copied / "copy-fold1-seed0" / "further_scores.json").unlink()
    kept = (copied / "copy-fold2-seed1" / "further_scores.json").stat().st_mtime_ns
    again = sweep(home, copied, plugins=[starts := Starts()])
    assert starts.names == ["a-fold2-seed1"] and not again.failed
    assert kept == (copied / "copy-fold2-seed1" / "further_scores.json").stat().st_mtime_ns
    assert [run.further_scores for run in again.runs] == [run.further_scores for run in done.runs]


def test_a_stored_row_is_refused_once_its_settings_change(home, copied):
    with pytest.raises(
        RelightError, match=r"stored-fold1-seed0 was scored with other settings \(.*eval.max_pairs"
    ):
        sweep(home, copied, ["eval.max_pairs=3"], only=["stored"])


def test_trained_on_against_scored_on(done):
    stage = ["data.type=virtual_stage", "data.subjects=4", "data.lights=8"]
    alone = [relightlab.evaluate(run, stage)["dssim"] for run in done.runs if run.config["name"] == "a"]
    lines = {
        line["run"]: line for line in csv.DictReader(io.StringIO(relightlab.compare(done.path).render("csv")))
    }
    assert [line["trained on"] for line in lines.values()] == ["yale_b", "", "virtual_stage"]
    assert float(lines["a"]["on stage"]) == pytest.approx(statistics.mean(alone))
    ranked = relightlab.compare(done.path, on="stage")
    assert ranked.rows[0].std("dssim") == pytest.approx(statistics.stdev(alone))
    assert "virtual_stage, test" in ranked.render("html")
    with pytest.raises(RelightError, match="Did you mean `stage`"):
        relightlab.compare(done.path, on="stag")


def test_runs_trained_on_different_data_are_ranked_on_what_they_share(home, done, tmp_path):
    stage = ["data.type=virtual_stage", "data.subjects=6", "data.lights=8", *LEAN]
    (tmp_path / "other.yaml").write_text(
        SWEEP.replace("folds: 3", "").replace("  - {run: stored, name: stored}", "")
    )
    relightlab.sweep(tmp_path / "other.yaml", stage, only=["copy"], out=tmp_path / "other", preset="smoke")
    assert relightlab.compare([done.path, tmp_path / "other"]).on == "stage"


def test_a_new_method_is_ranked_against_a_file_of_scores(home, done, tmp_path, cli):
    file = tmp_path / "theirs.jsonl"
    assert cli("compare", done.path, "-o", file)[0] == 0
    assert str(home) not in file.read_text() and '"seen"' not in file.read_text()
    assert relightlab.compare(file).render("csv") == relightlab.compare(done.path).render("csv")
    (tmp_path / "mine.yaml").write_text("extends: mean_face.yaml\n")
    mine = sweep(home, tmp_path / "mine", only=[tmp_path / "mine.yaml"])
    both = relightlab.compare([mine.path, file])
    assert [row.name for row in both.rows] == ["mine", "a", "copy", "stored"]
    assert "mine" in both.render("html")

    for text, message in (
        (file.read_text().replace("v1", "v2"), "Line 1 .* edited"),
        ('{"scores_version": 2}', "Upgrade"),
    ):
        file.write_text(text)
        with pytest.raises(RelightError, match=message):
            relightlab.compare(file)


def test_jobs_of_single_folds_that_start_together_share_the_search(home, done, tmp_path):
    path = tmp_path / "folds.yaml"
    path.write_text(SWEEP.partition("score_on:")[0].replace("  - {run: stored, name: stored}\n", ""))
    command = [*COMMAND, "sweep", path, f"data.root={home / 'people'}", *LEAN, "--out", tmp_path / "out"]
    jobs = [
        subprocess.Popen([*command, f"data.test_fold=[{fold},3]"], stderr=subprocess.PIPE, text=True)
        for fold in (1, 2)
    ]
    said = "".join(job.communicate()[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0], said
    assert sum(line.startswith("[search") and line.endswith("starting") for line in said.splitlines()) == 2
    assert "in folds 1, 2 of 3" in (tmp_path / "out" / "comparison.html").read_text("utf-8")
    for name in ("a-fold1-seed0", "a-fold2-seed1"):
        assert same_weights(relightlab.Run(tmp_path / "out" / name), relightlab.Run(done.path / name))


@pytest.mark.parametrize(("given", "only"), [([], ["copy"]), (["data.test_fold=[2,3]"], [])])
def test_a_part_of_a_sweep_leaves_the_other_runs_on_the_page(home, copied, given, only):
    result = sweep(home, copied, given, only=only)
    rows = result.comparisons[copied / "comparison.html"].rows
    assert len(result.runs) == 3
    assert {row.name: len(row.runs) for row in rows} == {"a": 3, "copy": 3, "stored": 3}


def test_a_protocol_is_named_only_if_all_follow_it_and_its_versions_stay_apart(copied):
    results = copied / "copy-fold1-seed0" / "results.json"
    text = results.read_text()
    results.write_text(text.replace('"name": "domes v1",', ""))
    assert "not made under the protocol domes v1: copy." in " ".join(str(relightlab.compare(copied)).split())
    results.write_text(text.replace("domes v1", "domes v2"))
    with pytest.raises(RelightError, match=r"name: domes v. against domes v."):
        relightlab.compare(copied)


def test_a_stored_run_starts_every_fold_and_a_subject_who_validates_twice_counts_once(home, tmp_path):
    file = home / "tuned.yaml"
    file.write_text(
        SWEEP.partition("search:")[0]
        .replace("  - {experiment: direct, name: a}\n", "")
        .replace("name: stored}", "name: stored}\n  - {experiment: direct, init_from: {renderer: stored}}")
    )
    given = [f"data.root={home / 'people'}", *LEAN, "eval.splits=[val]", "train.steps=1"]
    [comparison] = relightlab.sweep(file, given, only=["direct"], out=tmp_path).comparisons.values()
    stored, tuned = comparison.rows
    assert len(comparison.protocol["subjects"]) < len(tuned.runs) == 3
    [found] = filter(None, map(comparison.difference, comparison.rows))
    assert found.mean == pytest.approx(abs(stored.mean("dssim") - tuned.mean("dssim")))


@pytest.mark.parametrize("change", ["data.pair_offsets=[3]", "preset=quick"])
def test_other_pairs_or_presets_do_not_carry_the_protocols_name(home, tmp_path, change):
    [run] = sweep(home, tmp_path, [change, "data.test_fold=[2,3]"], only=["copy"]).runs
    assert run.path.name == "copy-fold2-seed1" and "name" not in run.results["test"]["protocol"]


def test_the_photo_measures_are_those_of_score_photos(home, tmp_path):
    photos = "photos: {overrides: [data.size=32], photos: {box: [0, 0, 32, 32]}}"
    file = tmp_path / "photos.yaml"
    file.write_text(f"experiments: [{{run: {json.dumps(str(home / 'stored'))}}}]\nscore_on:\n  {photos}")
    data = ["data.type=yale_b", f"data.root={home / 'people'}", "data.test=[yaleB09]"]
    [comparison] = relightlab.sweep(
        file, [*data, *LEAN], out=tmp_path / "out", preset="smoke"
    ).comparisons.values()
    alone = relightlab.score_photos(
        home / "stored", [*data, "data.size=32"], split="test", box=(0, 0, 32, 32)
    )
    [line] = csv.DictReader(io.StringIO(comparison.render("csv")))
    assert len(alone["measures"]) == 3
    for name, measure in alone["measures"].items():
        assert float(line[f"on photos: {name}"]) == pytest.approx(measure["share"])


def test_photo_scores_are_taken_again_when_their_pipeline_changes(home, tmp_path, monkeypatch):
    photos = "photos: {overrides: [data.size=32], photos: {box: [0, 0, 32, 32]}}"
    file = tmp_path / "photos.yaml"
    file.write_text(f"experiments: [{{run: {json.dumps(str(home / 'stored'))}}}]\nscore_on:\n  {photos}")
    data = ["data.type=yale_b", f"data.root={home / 'people'}", "data.test=[yaleB09]", *LEAN]
    taken = []

    def score_photos(model, *_, **__):
        taken.append(describe_pipeline(model))
        return {"measures": {}, "cheeks": {}, "pipeline": taken[-1]}

    def scorings(*overrides):
        assert not relightlab.sweep(file, [*data, *overrides], out=tmp_path / "out", preset="smoke").failed
        return len(taken)

    monkeypatch.setattr("relightlab.sweeps.further.score_photos", score_photos)
    assert (scorings(), scorings()) == (1, 1)
    monkeypatch.setattr("relightlab_photos.ratio.Ratio.revision", 99)
    assert scorings() == 2
    monkeypatch.setattr("relightlab.photos.components.REVISION", 99)
    assert scorings() == 3
    assert scorings("photo.upsampler.type=none") == 4 and taken[-1]["upsampler"] == "none"
    stored = relightlab.Run(shutil.copytree(home / "stored", tmp_path / "stored"))
    (stored.path / "config.yaml").write_text(
        json.dumps(stored.config | {"photo": {"upsampler": {"type": "detail"}}})
    )
    file.write_text(f"experiments: [{{run: {json.dumps(str(stored.path))}}}]\nscore_on:\n  {photos}")
    assert scorings() == 5 and taken[-1]["upsampler"] == "detail"


def test_steps_and_rates_scale_every_stage_and_part(tmp_path):
    file = tmp_path / "flow.yaml"
    file.write_text(f"experiments: [{{experiment: {json.dumps(str(SHIPPED / 'flow.yaml'))}, steps: 430}}]")

    def stages(overrides=(), preset=None, **factors):
        [job] = list_jobs(read_sweep(file), file, overrides)
        settings = load_job(type(job)(**vars(job) | factors), Registry(), preset)
        return list(trained_stages(settings, Registry()).values())

    first, second = stages(rate=2, length=0.5)
    assert (first.train.steps, second.train.steps) == (150, 65)  # a tenth of 1,500 and 650
    assert (first.optimizer.config.lr, second.optimizer.config.lr, second.model.refiner[1].config.lr) == (
        0.032,
        0.01,
        0.02,
    )
    assert [stage.train.steps for stage in stages(["train.steps=7"])] == [7, 7]
    assert [stage.train.steps for stage in stages(preset="smoke")] == [4, 4]


@pytest.mark.parametrize("parent", ["direct", "ours_plus"])
def test_a_file_sets_its_own_steps_whatever_it_extends(tmp_path, parent):
    (tmp_path / "mine.yaml").write_text(f"extends: {parent}.yaml\ntrain: {{steps: 700}}")
    path = SHIPPED / "benchmark.yaml"
    job, *_ = list_jobs(read_sweep(path), path, ["data.root=."], only=[str(tmp_path / "mine.yaml")])
    assert load_job(job, Registry(), None).train.steps == 700


class Counted(Renderer):
    """Diverges once its bias has grown, which only a high learning rate lets it."""

    name = "counted"
    gives = {"image": 3}
    needs = ("source_image",)

    def build(self, inputs):
        self.convolution = nn.Conv2d(3, 3, 5, padding=2)
        self.attention = nn.MultiheadAttention(32, 2, batch_first=True)

    def forward(self, layers):
        image = self.convolution(layers["source_image"])
        rows = image[:, 0]
        image = image + self.attention(rows, rows, rows, need_weights=False)[0][:, None]
        return {"image": image if self.convolution.bias.abs().max() < 1 else image * float("nan")}


def test_a_trial_that_diverges_just_loses_and_multiply_adds_have_their_closed_form(home, tmp_path):
    file = tmp_path / "search.yaml"
    file.write_text("experiments: [direct]\nsearch: {factors: [1, 10000], length: 1}")
    given = ["data.type=yale_b", f"data.root={home / 'people'}", "model.renderer.type=counted", *LEAN]
    result = relightlab.sweep(file, given, out=tmp_path / "out", preset="smoke", plugins=[offering(Counted)])
    assert sum(path.exists() for path in tmp_path.glob("out/.search/*/results.json")) == 1
    assert not result.failed and result.runs[0].config["optimizer"]["lr"] == 0.01
    assert result.runs[0].results["cost"]["multiply_adds"] == 32 * 32 * 3 * 3 * 5 * 5 + (4 + 2) * 32**3


def test_only_takes_the_rows_that_a_row_starts_from(tmp_path):
    file = tmp_path / "rows.yaml"
    file.write_text(
        "experiments: [{experiment: ours_dssim, name: first}, direct, "
        "{experiment: ours_l1, init_from: {encoder: first}}]"
    )
    jobs = list_jobs(read_sweep(file), file, only=["ours_l1", "sipr"])
    assert [Path(job.source).stem for job in jobs] == ["ours_dssim", "ours_l1", "sipr"]
    with pytest.raises(RelightError, match=r"neither a row nor an experiment file\. Did you mean `first`"):
        list_jobs(read_sweep(file), file, only=["frist"])
