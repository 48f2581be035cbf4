import csv
import io
import json
import re
import shutil
import statistics

import numpy as np
import pytest
import yaml
from scipy import stats
from typer.testing import CliRunner

import relightlab
from relightlab import RelightError
from relightlab.cli import app
from relightlab.evaluation.samples import read_samples
from relightlab.reporting.comparison.light_maps import light_dots

ODD = "<b>=1+1_&"
DATA = ["data.subjects=6", "data.test=[s002,s004,s005]", "eval.max_pairs=12", "eval.splits=[test]"]
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    runs = {
        "a0": ("ours_dssim", [f"name={ODD}"]),
        "a1": ("ours_dssim", [f"name={ODD}", "seed=1", "wandb.group=other"]),
        "copy": ("copy_input", ["data.augment.zoom=0.2", "data.guidance=stereo"]),
        "oracle": ("photometric_stereo", []),
    }
    for name, (experiment, overrides) in runs.items():
        relightlab.run(experiment, [*DATA, *overrides], out=folder / name, preset="smoke")
    return folder


@pytest.fixture
def runs(originals, tmp_path, monkeypatch):
    """The runs, moved, where no component can be looked up."""
    monkeypatch.delattr("relightlab.registry.Registry.find")
    return shutil.copytree(
        originals, tmp_path / "moved", ignore=shutil.ignore_patterns("checkpoints", "model.*")
    )


def results(run):
    return json.loads((run / "results.json").read_text())["test"]


def edit_results(run, change):
    content = json.loads((run / "results.json").read_text())
    change(content["test"])
    (run / "results.json").write_text(json.dumps(content))


def variant(runs, source, name, change=lambda config: None):
    copy = shutil.copytree(runs / source, runs / name)
    config = yaml.safe_load((copy / "config.yaml").read_text("utf-8"))
    change(config)
    (copy / "config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    return copy


def as_rows(comparison):
    return {row["run"]: row for row in csv.DictReader(io.StringIO(comparison.render("csv")))}


def test_seeds_are_one_row_with_their_spread(runs):
    rows = as_rows(relightlab.compare([runs, runs / "a0"]))
    values = [results(runs / name)["l1"] for name in ("a0", "a1")]
    assert list(rows) == [ODD, "copy_input", "photometric_stereo"]
    assert rows[ODD]["seeds"] == "2"
    assert float(rows[ODD]["l1"]) == pytest.approx(statistics.mean(values))
    assert float(rows[ODD]["l1_std"]) == pytest.approx(statistics.stdev(values))
    assert rows["copy_input"]["l1_std"] == ""


def test_a_copy_of_a_run_is_no_further_seed(runs):
    twin = variant(runs, "a0", "twin")
    assert list(as_rows(relightlab.compare([runs / "a0", twin]))) == [f"{ODD} [a0]", f"{ODD} [twin]"]


def test_the_best_is_bold_and_never_the_oracle(runs):
    for name, (dssim, psnr) in {
        "a0": (0.2, 9),
        "a1": (0.2, 9),
        "copy": (0.3, 20),
        "oracle": (0.1, 30),
    }.items():
        edit_results(runs / name, lambda test, d=dssim, p=psnr: test.update(dssim=d, psnr=p))
    comparison = relightlab.compare(runs)
    assert [row.name for row in comparison.best("dssim") + comparison.best("psnr")] == [ODD, "copy_input"]
    for format, bold in {
        "markdown": "**%s**",
        "latex": r"\textbf{%s}",
        "table": "%s*",
        "html": "<strong>%s<",
    }.items():
        text = comparison.render(format)
        assert bold % "0.2000" in text and bold % "20.00" in text
        assert bold % "0.1000" not in text and bold % "30.00" not in text
        assert "photometric_stereo (oracle)" in text.replace("\\_", "_")


def test_differences_are_paired_by_subject(runs):
    comparison = relightlab.compare(runs, metric="l1", against="copy_input")
    a0, a1, copy = (
        np.array([s["l1"] for s in results(runs / n)["subjects"].values()]) for n in ("a0", "a1", "copy")
    )
    ours = (a0 + a1) / 2
    row = as_rows(comparison)[ODD]
    interval = float(row["l1_difference_low"]), float(row["l1_difference_high"])
    tests = stats.ttest_rel(ours, copy), stats.ttest_1samp([a0.mean(), a1.mean()], 0)
    margin = np.linalg.norm([np.ptp(test.confidence_interval()) / 2 for test in tests])
    assert interval == pytest.approx((ours - copy).mean() + np.array([-margin, margin]), abs=1e-6)
    assert (row["subjects"], int(row["subjects_better"])) == ("3", (ours < copy).sum())
    assert "3 subjects are weak evidence" in comparison.render("markdown")


def test_one_training_gets_no_verdict_however_clear_its_lead(runs):
    def worsen(test):
        for scores in (test, *test["subjects"].values()):
            scores["dssim"] += 5

    single = variant(runs, "a0", "single", lambda config: config.update(name="single"))
    edit_results(single, worsen)
    comparison = relightlab.compare(runs, against=ODD)
    rows = as_rows(comparison)
    assert float(rows["single"]["dssim_difference_low"]) > 0 and rows["single"]["dssim_difference_p"] == ""
    assert rows["single"]["dssim_difference_significant"] == "needs seeds"
    assert rows["copy_input"]["dssim_difference_significant"] in ("yes", "no")  # it has nothing to train
    assert rows["photometric_stereo"]["dssim_difference_significant"] == ""
    assert "There is no verdict on “single”: one training" in comparison.render("markdown")
    against = as_rows(relightlab.compare(runs, against="single"))
    assert against[ODD]["dssim_difference_significant"] == "needs seeds"


def test_scores_are_shown_by_group(runs):
    comparison = relightlab.compare(runs)
    tones = results(runs / "copy")["groups"]["skin_tone"]
    table = str(comparison).partition("dssim by skin_tone")[2].partition("\n\n")[0]
    assert len(tones) > 1
    for label, scores in tones.items():
        assert label in table and f"{scores['dssim']:.4f}" in table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda protocol: protocol.update(size=[64, 64]), r"size: \[32,32\] against \[64,64\]"),
        (lambda protocol: protocol.update(mask=None), "mask: mask against null"),
        (lambda protocol: protocol.update(fingerprint="0"), "fingerprint of the data"),
        (lambda protocol: protocol["subjects"].pop(), "subjects: "),
        (
            lambda protocol: protocol["metrics"]["dssim"].update(window=7),
            "metrics.dssim.window: 11 against 7",
        ),
    ],
)
def test_different_protocols_are_refused_by_name(runs, change, message):
    edit_results(runs / "oracle", lambda test: change(test["protocol"]))
    with pytest.raises(RelightError, match=f"a0 and .*oracle .*{message}"):
        relightlab.compare(runs)


def test_a_metric_is_checked_between_runs_even_when_the_first_lacks_it(runs):
    edit_results(runs / "a0", lambda test: test["protocol"]["metrics"].pop("dssim"))
    edit_results(runs / "copy", lambda test: test["protocol"]["metrics"]["dssim"].update(window=7))
    with pytest.raises(RelightError, match=r"a1 and .*copy .*window"):
        relightlab.compare(runs)


def test_a_lacking_metric_is_shown_as_missing(runs):
    def lose(test):
        del test["protocol"]["metrics"]["l2"], test["l2"]
        test.update(lpips=None, missing={"lpips": "no weights"})

    edit_results(runs / "copy", lose)
    text = str(relightlab.compare(runs))
    assert next(line for line in text.splitlines() if line.startswith("copy_input")).count("missing") == 2
    assert "lpips is missing: no weights" in " ".join(text.split())


def test_only_the_settings_that_differ_are_listed(runs):
    other = variant(runs, "a0", "other", lambda c: (c.update(name="fast"), c["optimizer"].update(lr=0.5)))
    assert as_rows(relightlab.compare([runs / "a0", other]))["fast"]["settings"] == "optimizer.lr=0.5"
    settings = as_rows(relightlab.compare([runs / "a0", runs / "copy"]))[ODD]["settings"]
    assert "model=grouped_unet+lambertian+residual_visibility" in settings
    assert "widths" not in settings and "optimizer" not in settings


def test_the_terminal_table_fits_and_passes_no_control_codes(runs):
    variant(runs, "copy", "long", lambda config: config.update(name="\x1b[31m" + "long" * 40))
    text = str(relightlab.compare(runs))
    assert max(map(len, text.splitlines())) <= 120
    assert "\x1b" not in text and "training" in text and "seeds" in text


def test_names_stay_text(runs):
    variant(runs, "copy", "formula", lambda config: config.update(name="=A1|\\input{x}\n%"))
    comparison = relightlab.compare(runs)
    assert {ODD, "'=A1|\\input{x}\n%"} <= as_rows(comparison).keys()
    latex, markdown = (re.sub(" +", " ", comparison.render(format)) for format in ("latex", "markdown"))
    assert r"\textless{}b\textgreater{}=1+1\_\& &" in latex
    assert r"=A1\textbar{}\textbackslash{}input\{x\} \% &" in latex
    assert r"| \<b\>=1+1\_\& |" in markdown and r"| =A1\|\\input{x} % |" in markdown
    assert "<b>" not in comparison.render("html")


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_names_that_look_like_numbers_stay_as_written(runs, format):
    named = [
        variant(runs, "copy", name, lambda config, n=name: config.update(name=n)) for name in ("007", "1.50")
    ]
    text = relightlab.compare(named).render(format)
    assert re.search(r"^\W*007 ", text, re.M) and re.search(r"^\W*1\.50 ", text, re.M)


def test_bad_folders_and_options_are_named(runs):
    for arguments, message in [
        ({"split": "val"}, "a0 has no val scores"),
        ({"metric": "dsim"}, "Did you mean `dssim`"),
        ({"against": "copy"}, "No row named `copy`"),
    ]:
        with pytest.raises(RelightError, match=message):
            relightlab.compare(runs, **arguments)
    (runs / "a1" / "results.json").unlink()
    assert "a1 has not finished" in relightlab.compare(runs).render("markdown")
    with pytest.raises(RelightError, match="relightlab resume"):
        relightlab.compare([runs / "a0", runs / "a1"])
    (runs / "copy" / "results.json").write_text('{"test": {}}')
    with pytest.raises(RelightError, match="copy is damaged"):
        relightlab.compare(runs)


def test_the_command_writes_by_suffix_and_overwrites_only_when_told(runs, tmp_path):
    out = tmp_path / "table.tex"
    out.write_text("mine")
    refused = CliRunner().invoke(app, ["compare", str(runs), "-o", str(out)])
    assert "--force" in str(refused.exception) and out.read_text() == "mine"
    CliRunner().invoke(app, ["compare", str(runs), "-o", str(out), "--force"])
    assert r"\begin{tabular}" in out.read_text("utf-8")


def test_every_method_keeps_the_same_sample_pairs(runs):
    ours, copy = (read_samples(runs / name, "test") for name in ("a0", "copy"))
    assert ours.pairs == copy.pairs
    assert np.array_equal(ours.pictures["truth"], copy.pictures["truth"])
    assert np.array_equal(copy.pictures["result"], copy.pictures["input"])
    assert not np.array_equal(ours.pictures["result"], copy.pictures["result"])


def test_lights_lie_on_the_sphere_as_the_camera_sees_them(runs):
    (runs / "copy" / "scores_test.csv").write_text(
        "target_x,target_y,target_z,l1\n0,0,1,0.1\n0,0,3,0.3\n2,0,0,0.4\n0,1,0,0.5\n"
    )
    dots = light_dots(relightlab.compare(runs / "copy").rows[0], "test", "l1")
    places = {round(dot.value, 6): (round(dot.x), round(dot.y), dot.pairs) for dot in dots}
    assert places == {0.2: (0, 0, 2), 0.4: (71, 0, 1), 0.5: (0, -71, 1)}


def test_the_page_works_offline_in_a_browser(runs, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    for name, psnr in {"a0": 9, "a1": 9, "copy": 20, "oracle": 15}.items():
        edit_results(runs / name, lambda test, psnr=psnr: test.update(psnr=psnr))
    file = tmp_path / "page.html"
    file.write_text(relightlab.compare(runs).render("html"), "utf-8")
    requests, errors = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(file.as_uri())
        table = page.locator("table").first
        names = table.locator("tbody td:first-child")
        table.get_by_role("button", name="psnr").click()
        assert names.all_inner_texts() == [ODD, "copy_input", "photometric_stereo (oracle)"]
        table.get_by_role("button", name="psnr").click()
        assert names.all_inner_texts() == ["copy_input", ODD, "photometric_stereo (oracle)"]
        assert page.locator("b").count() == 0
        assert page.locator("#pairs img").evaluate_all("all => all.map(i => i.naturalWidth)") == [32] * 6 * 8
        assert page.locator("#curves polyline").first.bounding_box()["width"] > 50
        assert page.locator("#spheres figure").count() == 3
        assert page.locator("#spheres .light").first.is_visible()
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 400})
            page.locator("#pairs tbody").last.scroll_into_view_if_needed()
            assert page.locator("#pairs").bounding_box()["y"] < -100
            playwright.expect(page.locator("#pairs th").first).to_be_in_viewport(ratio=0.9)
        table.locator("td").last.scroll_into_view_if_needed()
        playwright.expect(names.last).to_be_in_viewport(ratio=0.9)
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
