"""Reports and comparisons are made to be shared, so they hold no absolute path."""

import shutil

import pytest

import relightlab
from relightlab.redaction import short_path, without_folders


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/Ann Lee/10:30 (b)/faces", "faces"),
        (r"C:\Users\Ann Lee\faces", "faces"),
        ("from /home/Ann Lee/a.pt (no file '/home/Ann Lee/b.pt')", "from a.pt (no file 'b.pt')"),
        ("[/home/ann/a,/home/ann/b]", "[a,b]"),
        *((same, same) for same in ("runs/a/b", "https://example.test/a/b", "l1 / l2/3", "timm/vgg16")),
    ],
)
def test_only_the_folders_of_absolute_paths_go(text, expected):
    assert without_folders({"key": [text, 1]}) == {"key": [expected, 1]}


def test_paths_keep_what_tells_them_apart():
    paths = ["/home/ann/a/run", "/home/ann/b/run", "/home/ann/other", "runs/a/run2"]
    assert [short_path(path, paths) for path in paths] == ["a/run", "b/run", "other", "runs/a/run2"]


def test_no_report_or_comparison_holds_an_absolute_path(domes, trained, tmp_path, tmp_path_factory):
    private = str(tmp_path_factory.getbasetemp())
    for name in ("a", "b"):
        parent = shutil.copytree(trained.path, tmp_path / "parents" / name / "parent")
        overrides = [f"model.encoder.init_from={parent}", f"eval.metrics.lpips.weights={tmp_path / 'absent'}"]
        run = relightlab.run("ours_dssim", [*domes, *overrides], preset="smoke", out=tmp_path / name / "run")
    report = run.report.read_text("utf-8")
    assert "init_from: parent" in report and "from absent" in report and private not in report
    assert private in (run.path / "config.yaml").read_text("utf-8")

    shutil.copytree(run.path, tmp_path / "b" / "stopped", ignore=shutil.ignore_patterns("results.json"))
    comparison = relightlab.compare([tmp_path / "a", tmp_path / "b"])
    assert [row.name for row in comparison.rows] == ["ours_dssim [a/run]", "ours_dssim [b/run]"]
    assert "stopped has not finished" in comparison.render("html")
    for format in ("table", "markdown", "csv", "latex", "html"):
        assert tmp_path_factory.getbasetemp().name not in comparison.render(format)
