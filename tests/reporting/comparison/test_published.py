import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import relightlab
from relightlab import RelightError
from relightlab.config.loading import SHIPPED
from relightlab.interfaces.revisions import same_code
from relightlab.interfaces.settings.fields import plain
from relightlab.registry import Registry
from relightlab.reporting.comparison.further import rows_on
from relightlab.reporting.comparison.matrix import matrix_table
from relightlab.reporting.comparison.paired import paired_difference
from relightlab.runs.provenance import deciding_settings
from relightlab.sweeps.budget import load_job
from relightlab.sweeps.file import read_sweep
from relightlab.sweeps.jobs import list_jobs

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def published():
    return relightlab.compare("published:yale_b")


def test_a_file_of_scores_of_version_1_opens_whole():
    for on, expected in ((None, [0.3365, 0.3100]), ("maps", [0.3847, 0.3613])):
        rows = relightlab.compare(FIXTURES / "scores_v1.jsonl", on=on).rows
        assert [row.mean("dssim") for row in rows] == pytest.approx(expected, abs=5e-5)


def test_further_scores_of_version_1_open(tmp_path):
    run = shutil.copytree(FIXTURES / "run_v2", tmp_path / "run")
    file = shutil.copy(FIXTURES / "further_scores_v1.json", run / "further_scores.json")
    stored = json.loads(file.read_text())["scores"]["maps"]
    assert relightlab.compare(run, on="maps").rows[0].mean("dssim") == stored["dssim"]
    file.write_text('{"format_version": 2}')
    with pytest.raises(RelightError, match="Upgrade"):
        relightlab.compare(run)


def test_the_published_scores_are_of_the_benchmark_as_it_is_today(published):
    path, registry = SHIPPED / "benchmark.yaml", Registry()
    sweep, rows = read_sweep(path), {row.name: row for row in published.rows}
    assert (published.protocol["name"], len(published.protocol["subjects"])) == (sweep.protocol, 32)
    jobs = list_jobs(sweep, path, ["data.root=/CroppedYale", "data.test_fold=[1,4]"])
    assert sorted(rows) == sorted(job.name for job in jobs) and not published.partial
    for job in jobs:
        run = rows[job.name].runs[0]
        assert all(same_code(code, registry.code(key)) for key, code in run.record["code"].items()), job.name
        assert list(run.further_scores) == ([] if run.record["oracle"] else list(sweep.score_on))
        if isinstance(job.source, Path):
            now, then = deciding_settings(plain(load_job(job, registry, None))), deciding_settings(run.config)
            changed = {key for key in now.keys() & then.keys() if now[key] != then[key]}
            assert changed <= {"name", "optimizer.lr", "model.refiner.1.lr", "stages"}, (
                job.name
            )  # by the search


def test_the_manual_gives_the_published_figures(published):
    for page in ("README.md", "docs/benchmark/results.md"):
        lines = (ROOT / page).read_text("utf-8").replace("*", "").lower().splitlines()
        shown = 0
        for row in published.rows:
            for line in [line for line in lines if line.startswith(f"| {row.name.lower()} |")][:1]:
                assert f"{row.mean('dssim'):.4f}".lstrip("0") in line, f"{page}: {row.name}"
                assert f"± {row.margin('dssim'):.4f}".replace(" 0", " ") in line, f"{page}: {row.name}"
                shown += 1
        assert shown >= 8


def test_the_manual_gives_the_published_verdicts(published):
    rows = {row.name.lower(): row for row in published.rows}
    page = (ROOT / "docs/benchmark/results.md").read_text("utf-8").lower()
    lines = page.partition("| significant |\n")[2].partition("\n\n")[0].splitlines()[1:]
    assert len(lines) >= 8
    for line in lines:
        name, other, _, interval, _, p, verdict = line.strip("| ").replace("−", "-").split(" | ")
        found = paired_difference(rows[name], rows[other], "dssim", False)
        adjusted = published.adjusted_p[frozenset((rows[name].name, rows[other].name))]
        assert [float(end) for end in interval.split(" to ")] == pytest.approx(found.interval, abs=5e-5)
        assert (float(p), verdict) == (round(adjusted, 3), "yes" if adjusted < 0.05 else "no")


def test_photo_scores_of_different_pipelines_are_never_ranked_together(published, monkeypatch):
    assert "were made by the photo pipeline of release 0.2.0." in published.render("markdown")
    rows = {row.name: row for row in published.rows}
    pipeline = {"detector": "mtcnn", "matting": "portrait", "upsampler": "none", "digest": "1a2b3c4d"}
    for run in (*rows["direct"].runs, rows["pix2pix"].runs[0]):
        monkeypatch.setitem(run._parts["further_scores"]["photos"], "pipeline", pipeline)
    table = matrix_table(published)
    cells = {row.name: dict(zip(table.columns, line, strict=True)) for row, line in table.lines}
    old, new = "photos (release 0.2.0): soft", "photos (mtcnn/portrait/none 1a2b3c4d): soft"
    assert [name for name in cells if cells[name][new].value] == ["direct"] and not cells["direct"][new].best
    assert cells["direct"][old].value is None and cells["pix2pix"][old].value is None
    assert any(line[old].best for line in cells.values())
    assert any(note.startswith("pix2pix is left out of photos") for note in table.notes)


def test_folds_are_tested_by_nadeau_and_bengios_formula(published):
    rows = {row.name: row for row in published.rows}
    folds = np.subtract(rows["direct"].values("dssim"), rows["pix2pix"].values("dssim"))
    t = folds.mean() / np.sqrt((1 / 4 + 8 / 24) * folds.var(ddof=1))
    found = paired_difference(rows["direct"], rows["pix2pix"], "dssim", False)
    assert found.p == pytest.approx(2 * stats.t.sf(abs(t), 3), rel=0.02)  # a few people have fewer pairs


def test_folds_that_are_scored_on_the_same_further_data_are_corrected_too(published):
    rows = {row.name: row for row in rows_on(published.rows, "virtual stage")}
    variance = (1 / 4 + 8 / 24) * np.var(rows["direct"].values("dssim"), ddof=1)
    assert rows["direct"].seed_variances("dssim") == [pytest.approx((variance, 3))]


def test_weights_that_are_scored_on_every_fold_are_still_one_training(published):
    wanting = {row.name for row in published.rows if published.verdict(row) == "needs seeds"}
    assert wanting == {"pretrained portrait", "pretrained field"}
    assert "Holm's correction for all 91 pairs" in published.render("markdown")  # of the other 14 ranked rows


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_the_latex_tables_compile_and_fit_the_page(published, tmp_path, columns):
    start = rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{published.render('latex')}\\end{{document}}", "utf-8")
    said = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, text=True)
    assert "Output written" in said and "Overfull" not in said and "too large" not in said


def test_a_row_made_here_ranks_against_the_published_one_and_equals_it(real_data, tmp_path):
    path = tmp_path / "benchmark.yaml"
    path.write_text((SHIPPED / "benchmark.yaml").read_text().partition("score_on:")[0])
    given = [f"data.root={real_data / 'CroppedYale'}", "data.test_fold=[2,4]", "eval.metrics.lpips=null"]
    [run] = relightlab.sweep(path, given, only=["copy input"], out=tmp_path / "mine").runs
    both = relightlab.compare([run, "published:yale_b"])
    assert both.partial == {"copy input [copy_input-fold2-seed1]": [1, 3, 4]}
    [theirs] = [row for row in both.rows if row.name == "copy input [yale_b]"]
    assert run.results["test"]["dssim"] == pytest.approx(theirs.values("dssim")[1], abs=1e-5)


def test_published_scores_are_no_model():
    with pytest.raises(RelightError, match="only scores"):
        relightlab.load("published:yale_b")
    with pytest.raises(RelightError, match="Did you mean `published:yale_b`"):
        relightlab.compare("published:yale")
