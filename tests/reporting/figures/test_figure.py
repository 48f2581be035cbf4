"""Figures are read back by PDFium, an XML parser and Pillow, which share no code with what wrote them."""

import csv
import shutil
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image
from support import FIXTURES

import relightlab
from relightlab import RelightError
from relightlab.data.pairs import scoring_batch
from relightlab.evaluation.external.task import Task
from relightlab.imaging.images import linear_to_srgb, read_image, write_image
from relightlab.registry import Registry
from relightlab.reporting.figures import drawing
from relightlab.reporting.figures.content import Box, Content, Example, Panel, box_of_missed_detail
from relightlab.reporting.figures.layout import lay_out, parse_width
from relightlab.reporting.figures.lettering import Lettering
from relightlab.runs.anonymous import write_anonymous
from relightlab.runs.redacted import Redaction

ODD = "$a_b$ & <i>"
NO_LPIPS = "eval.metrics.lpips=null"


def outside_row(folder, settings, name, change):
    """A method whose prediction is `change(truth)`."""
    task = Task.usual(settings, "test", Registry(), "smoke")
    folder.mkdir()
    for pair in task.pairs:
        truth = scoring_batch([pair], task.data.dataset.config).guidance["image"][0]
        write_image(folder / f"{task.name(pair)}.exr", change(truth))
    options = {"out": folder.with_suffix(".row"), "preset": "smoke", "encoding": "linear"}
    row = relightlab.score(folder, [*settings, NO_LPIPS, f"name={name}"], **options)
    shutil.rmtree(folder)
    return row


def off_by(error):
    return lambda truth: truth + error - 2 * error * (truth > 0.5)


@pytest.fixture(scope="module")
def rows(trained, domes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    return [
        trained,
        outside_row(folder / "near", domes, ODD, off_by(0.11)),
        outside_row(folder / "far", domes, "far", off_by(0.22)),
    ]


def scores(run, metric="dssim"):
    with (run.path / "scores_test.csv").open() as file:
        lines = list(csv.DictReader(file))
    return {f"{line['capture']}:{line['source']}:{line['target']}": float(line[metric]) for line in lines}


def objects(path, kind):
    page = pdfium.PdfDocument(path)[0]
    return page, list(page.get_objects([kind]))


def pictures(path):
    _, images = objects(path, pdfium.raw.FPDF_PAGEOBJ_IMAGE)
    return [np.asarray(image.get_bitmap().to_pil().convert("RGB")) for image in images]


def shows(picture, pixels):
    """Whether it is those pixels, each repeated to a square."""
    repeats = len(picture) // len(pixels)
    return np.array_equal(picture, pixels.repeat(repeats, 0).repeat(repeats, 1))


def as_srgb(image):
    return (linear_to_srgb(image) * 255).round().byte().permute(1, 2, 0).numpy()


def test_a_pdf_has_real_text_the_scored_pixels_and_errors_on_one_scale(rows, trained, domes, tmp_path, cli):
    path, options = tmp_path / "new" / "figure.pdf", ["--pair", "3", "--zoom", "4,10,8", "--error-max", "0.4"]
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "pdf.fonttype": 3}):
        status, _, said = cli("figure", *(row.path for row in rows), "-o", path, *options)
    name = list(scores(trained))[2]
    assert status == 0 and name in said
    page = pdfium.PdfDocument(path)[0]
    assert page.get_width() == pytest.approx(3.25 * 72, abs=1e-3)
    assert b"/FontFile2" in path.read_bytes() and b"/Type3" not in path.read_bytes()
    text = "".join(page.get_textpage().get_text_range().split())
    for label in (
        "Input",
        "ours_dssim",
        ODD,
        "Ground truth",
        "≥ 0.4",
        *(f"{scores(row)[name]:.3f}" for row in rows),
    ):
        assert label.replace(" ", "") in text

    relightlab.evaluate(trained, [NO_LPIPS], predictions=tmp_path / "scored")
    task = Task.usual(domes, "test", Registry(), "smoke")
    batch = scoring_batch(task.pairs[2:3], task.data.dataset.config)
    result, truth = (
        read_image(tmp_path / "scored" / f"{task.name(task.pairs[2])}.exr"),
        batch.guidance["image"][0],
    )
    expected = [batch.inputs["source_image"][0], result, off_by(0.11)(truth), off_by(0.22)(truth), truth]
    found = pictures(path)
    assert len(found) == 5 + 5 + 3 + 1
    for picture, inset, image in zip((0, 2, 5, 8, 11), (1, 3, 6, 9, 12), map(as_srgb, expected), strict=True):
        repeats = len(found[picture]) // 32
        pixels = found[picture][::repeats, ::repeats]
        assert shows(found[picture], pixels) and np.abs(pixels - image.astype(int)).max() <= 1
        assert shows(found[inset], pixels[10:18, 4:12])
    bar = found[-1][0]
    for errors, share in ((found[7], 0.11 / 0.4), (found[10], 0.22 / 0.4)):
        assert (errors == bar[int(share * len(bar))]).all()


def test_the_median_and_the_worst_are_of_all_rows_or_of_one(rows, tmp_path):
    def chosen(**options):
        return relightlab.figure(
            rows, out=tmp_path / "f.svg", force=True, zoom=False, errors=False, **options
        )

    tables = [scores(row) for row in rows]
    order = sorted(tables[0], key=lambda name: sum(table[name] for table in tables))
    assert chosen() == [order[len(order) // 2], order[-1]]
    assert chosen(rows=["far", ODD], pairs="1") == list(tables[0])[:1]
    drawn = (tmp_path / "f.svg").read_text("utf-8")
    assert drawn.index(">far<") < drawn.index("&lt;i&gt;") and "ours" not in drawn
    psnr = scores(rows[0], "psnr")
    labels = {"far": "Theirs (2020)"}
    shown = chosen(
        pairs=["worst", "best", order[1]], metric="psnr", by="ours_dssim", width="18cm", labels=labels
    )
    assert shown == [min(psnr, key=psnr.get), max(psnr, key=psnr.get), order[1]]
    svg = ElementTree.parse(tmp_path / "f.svg").getroot()
    assert float(svg.get("width").removesuffix("pt")) == pytest.approx(18 / 2.54 * 72)
    texts = {text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert {ODD, "Theirs (2020)", "Worst", "Best", "(c)", "Scores: psnr"} <= texts


def test_a_row_of_folds_shows_each_subject_by_the_first_run_that_tests_it(domes, tmp_path):
    runs = []
    for fold, seed, error in ((1, 0, 0.11), (2, 1, 0.22), (2, 2, 0.33)):
        settings = [*domes, f"data.test_fold=[{fold},2]", f"seed={seed}", "eval.max_pairs=3"]
        runs.append(outside_row(tmp_path / f"seed{seed}", settings, "folded", off_by(error)))
    first, second = (scores(run, "l1") for run in runs[:2])
    options = {"pairs": ["best", "worst"], "metric": "l1", "zoom": False, "error_max": 0.4}
    best, worst = relightlab.figure(runs, out=tmp_path / "f.pdf", **options)
    assert best in first and worst in second
    colours = [picture[0, 0] for picture in pictures(tmp_path / "f.pdf")[:-1] if np.ptp(picture[0, 0])]
    assert np.array_equal(colours, matplotlib.colormaps["inferno"]([0.275, 0.55], bytes=True)[:, :3])


def test_an_older_runs_errors_are_shown_only_under_its_mask(tmp_path):
    relightlab.figure(FIXTURES / "run_v2", out=tmp_path / "f.pdf", pairs=1, zoom=(0, 0, 2), methods="across")
    _, _, _, result, errors, _, truth, bar = pictures(tmp_path / "f.pdf")
    assert np.abs(result.astype(int) - truth).min(2)[0, 0] > 20
    assert (errors[0, 0] == bar[0, 0]).all() and (errors != bar[0, 0]).any()


def test_moved_data_is_named_by_a_setting_and_other_data_refused(trained, domes, tmp_path):
    root = domes[1].removeprefix("data.root=")
    run = shutil.copytree(trained.path, tmp_path / "run")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(root, str(tmp_path / "gone")))
    with pytest.raises(RelightError, match=r"data\.root"):
        relightlab.figure(run, out=tmp_path / "f.png")
    moved = shutil.copytree(root, tmp_path / "moved")
    relightlab.figure(run, [f"data.root={moved}"], out=tmp_path / "f.png", pairs="worst")
    with Image.open(tmp_path / "f.png") as picture:
        assert picture.width / picture.info["dpi"][0] == pytest.approx(3.25, abs=1e-3)
    first, second, *_ = sorted(moved.glob("yaleB09/*E*.pgm"))
    shutil.copy(first, second)
    with pytest.raises(RelightError, match="not the test data"):
        relightlab.figure(run, [f"data.root={moved}"], out=tmp_path / "g.png")


def test_a_pushed_run_whose_names_are_numbers_shows_the_same_pair(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Registry().find("dataset", "yale_b", "data.type").component, "public", False)
    (tmp_path / "pushed").mkdir()
    pushed = write_anonymous(trained, tmp_path / "pushed", Redaction([trained]))
    assert "yaleB09" not in "".join(scores(pushed))
    settings, own = [f"data.root={trained.config['data']['root']}"], scores(trained)
    assert relightlab.figure(pushed, settings, out=tmp_path / "f.svg", pairs="worst") == [
        max(own, key=own.get)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--pair", "yaleB09:a:b"], "none of the scored pairs"),
        (["--pair", "0"], "a number from 1 to"),
        (["--width", "3.25"], "is no width"),
        (["--width", "1cm"], "out of range"),
        (["--zoom", "30,0,8"], "no box within images of 32×32"),
        (["--zoom", "nan,0,8"], "no box within"),
        (["--zoom", "0,0,8"] * 3, "3 insets for 2 pairs"),
        (["--error-max", "0"], "above 0"),
        (["--row", "theirs"], "no row `theirs` to show"),
        (["--by", "ours"], "No row named `ours`"),
        (["--label", "our_dssim=Ours"], "Did you mean `ours_dssim`"),
        (["--label", "ours_dssim=我们"], "--font"),
        (["--label", "ours_dssim=" + "x" * 201], "limit of 200"),
        (["--font-size", "20"], "too large for 3.25in"),
        (["--font", "No Such Font"], "No font named"),
        (["train.steps=3"], "no effect on a figure"),
        (["data.size=64"], "differs in its size"),
        (["--pair", "1"] * 9 + ["--methods", "down"], "larger --width"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(trained, tmp_path, cli, arguments, message):
    status, _, error = cli("figure", trained.path, *arguments, "-o", tmp_path / "f.pdf")
    assert status == 1 and message in error and not any(tmp_path.iterdir())


def test_rows_without_pictures_and_a_used_file_are_refused(rows, tmp_path):
    for row, file, message in (
        (rows[0], "model.safetensors", "`ours_dssim` has scores but no weights or images"),
        (rows[1], "predictions.npz", "`relightlab score` again"),
        (rows[2], "scores_test.csv", r"scores_test\.csv cannot be read"),
    ):
        copy = shutil.copytree(row.path, tmp_path / file, ignore=shutil.ignore_patterns(file))
        with pytest.raises(RelightError, match=message):
            relightlab.figure(copy, out=tmp_path / "f.pdf")
    (tmp_path / "model.safetensors" / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(RelightError, match=r"`ours_dssim` cannot be shown\. .* is damaged"):
        relightlab.figure(tmp_path / "model.safetensors", out=tmp_path / "f.pdf")
    (tmp_path / "scores.jsonl").write_text(relightlab.compare(rows).render("scores"), "utf-8")
    with pytest.raises(RelightError, match="`far` has scores but no weights or images"):
        relightlab.figure(tmp_path / "scores.jsonl", out=tmp_path / "f.pdf", rows=["far"])
    (tmp_path / "f.pdf").write_text("mine")
    with pytest.raises(RelightError, match="--force"):
        relightlab.figure(rows, out=tmp_path / "f.pdf")
    with pytest.raises(RelightError, match=r"\.pdf, \.svg or \.png"):
        relightlab.figure(rows, out=tmp_path / "f.jpg")
    assert (tmp_path / "f.pdf").read_text() == "mine"


def draw(path, names, pairs, width, methods="auto", size=(16, 16), insets=True):
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    panels = [Panel(picture), *(Panel(picture, np.zeros(size), "0.888") for _ in names), Panel(picture)]
    examples = [Example("Median", panels, Box(0, 0, 4, 4) if insets else None)] * pairs
    content = Content(["Input", *names, "Ground truth"], examples, "ms_dssim", 0.25 if insets else None)
    with drawing.style():
        lettering = Lettering(None, 7)
        drawing.save(lay_out(content, parse_width(width), methods, lettering), path)
    return picture


NAMES = [
    "ours_plus",
    "pix2pix_dssim",
    "SfSNet, retrained (oracle)",
    "W" * 14,
    "direct [lr=0.003-seed0]",
    "É",
    "DPR",
    "g",
]


@pytest.mark.parametrize(
    ("pairs", "width", "methods", "size"),
    [
        (2, "single", "auto", (16, 16)),
        (3, "single", "across", (16, 16)),
        (1, "2in", "across", (16, 32)),
        (1, "double", "auto", (24, 16)),
    ],
)
def test_with_eight_methods_nothing_overlaps_or_leaves_the_page(tmp_path, pairs, width, methods, size):
    draw(tmp_path / "f.pdf", NAMES, pairs, width, methods, size)
    page, texts = objects(tmp_path / "f.pdf", pdfium.raw.FPDF_PAGEOBJ_TEXT)
    boxes = [one.get_bounds() for one in (*texts, *page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))]
    assert len(boxes) > 28 * pairs + 10 and {text.get_font_size() for text in texts} == {7}
    for left, bottom, right, top in boxes:
        assert min(left, bottom, page.get_width() - right, page.get_height() - top) > -1e-3
    for first, second in combinations(boxes, 2):
        overlaps = (
            min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis]) for axis in (0, 1)
        )
        assert min(overlaps) <= 1e-3
    written = "".join(page.get_textpage().get_text_range().split()).replace("\ufffe", "-")
    assert all(name.replace(" ", "") in written for name in NAMES)


@pytest.mark.parametrize("size", [(20, 30), (600, 600)])
def test_a_png_keeps_every_pixel_however_large_the_pictures(tmp_path, size):
    picture = draw(tmp_path / "f.png", ["mine"], 1, "single", "across", size, insets=False)
    with Image.open(tmp_path / "f.png") as file:
        page = np.asarray(file.convert("RGB"))
    rows, columns = (np.flatnonzero((np.ptp(page, axis=2) > 0).any(axis)) for axis in (1, 0))
    height = rows[-1] + 1 - rows[0]
    assert shows(page[rows[0] : rows[-1] + 1, columns[0] : columns[0] + height * size[1] // size[0]], picture)


def test_the_inset_goes_to_missed_detail_and_not_to_a_wrong_brightness():
    truth = np.full((30, 30, 3), 100, np.uint8)
    truth[21:29:2, 2:9] = 130
    result = np.broadcast_to(np.linspace(115, 175, 30).astype(np.uint8)[None, :, None], truth.shape)
    error = np.abs(result.mean(2) - truth.mean(2))
    box = box_of_missed_detail(Example("", [Panel(truth), Panel(result, error), Panel(truth)]))
    assert box.left <= 2 and box.top >= 19 and box.width == box.height == 10


@pytest.mark.parametrize(
    ("text", "inches"), [("double", 6.875), ("237.1355pt", 3.28124), (" 85 MM", 3.34646)]
)
def test_widths(text, inches):
    assert parse_width(text) == pytest.approx(72 * inches, rel=1e-5)


@pytest.mark.parametrize("suffix", ["pdf", "svg", "png"])
def test_a_full_disk_gives_one_message_and_keeps_the_older_figure(trained, tmp_path, cli, suffix):
    resource = pytest.importorskip("resource")
    path, limits = tmp_path / f"figure.{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("older")
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status, _, said = cli("figure", trained.path, "-o", path, "--pair", "1", "--force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and f"{path} cannot be written" in said
    assert path.read_text() == "older" and list(tmp_path.iterdir()) == [path]
