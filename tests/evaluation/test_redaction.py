"""Reports and comparisons are made to be shared, so they hold no absolute path."""

import shutil

import pytest

import relightlab
from relightlab.utils.redaction import Censor, is_secret, short_path, without_folders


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
    assert without_folders(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no_anna-abel, AnnaAbel, anna or ABEL2", "no_A, A, A or A2"),
        ("oursErna ernaOnly external v2erna", "oursE EOnly external v2E"),
        ("withoutcarla", "withoutC"),
        ("s1 s10 id010 id", "S s10 I id"),
        ("Zoe\u0308", "Z"),
        ("7 steps", "7 steps"),
        ("s3://me:pw@bucket/a me:pw@files.example.test 10.1.2.3", "removed removed removed"),
        ("lr@0.01 hunter2 918273", "lr@0.01 removed removed"),
    ],
)
def test_a_name_is_found_however_it_is_written(text, expected):
    names = {"Anna Abel": "A", "erna": "E", "carla": "C", "s1": "S", "id_010": "I", "Zoë": "Z", "7": "N"}
    assert Censor(["hunter2", "918273"], names)(text) == expected


def test_a_secret_is_known_by_its_name():
    assert all(map(is_secret, ["api_key", "X-Api-Key", "apiKey", "hfToken", "Authorization", "private_key"]))
    assert not any(map(is_secret, ["key", "key_light", "tokens", "author", "passes", "PWD"]))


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
    assert "init_from: /path/removed/parent" in report and "from absent" in report and private not in report
    assert private in (run.path / "config.yaml").read_text("utf-8")

    shutil.copytree(run.path, tmp_path / "b" / "stopped", ignore=shutil.ignore_patterns("results.json"))
    comparison = relightlab.compare([tmp_path / "a", tmp_path / "b"])
    assert [row.name for row in comparison.rows] == ["ours_dssim [a/run]", "ours_dssim [b/run]"]
    assert "stopped has not finished" in comparison.render("html")
    for format in ("table", "markdown", "csv", "latex", "html"):
        assert tmp_path_factory.getbasetemp().name not in comparison.render(format)
