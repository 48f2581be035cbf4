import shutil

import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin
from support import FIXTURES

from relightlab import Capture, Dataset, Frames, RelightError
from relightlab.capture import export
from relightlab.config.experiment import load_experiment
from relightlab.data import write_image
from relightlab.data.pairs import scored_pairs, scoring_batch
from relightlab.data.splits import SPLITS, Splits
from relightlab.interfaces.settings.fields import plain
from relightlab.registry import Registry
from relightlab_datasets.folder import Folder
from relightlab_stage.dataset import VirtualStage

VERSION_1 = FIXTURES / "capture_v1"
TABLE = "x,y,z\n0,0,1\n1,0,0\n0,1,0\n"


def folder(root, **settings):
    return Folder(Folder.Config(root=root, **settings))


def loaded(root, **settings):
    dataset = folder(root, **settings)
    return {capture.name: dataset.load(capture) for capture in dataset.captures()}


def shoot(place, names=("f1.exr", "f2.exr", "f10.exr"), size=(4, 4)):
    """Flat frames of 1, 2, 3 …"""
    place.mkdir(parents=True, exist_ok=True)
    for value, name in enumerate(names, start=1):
        write_image(place / name, torch.full((3, *size), float(value)))


def levels(frames):
    return frames.images.mean((1, 2, 3)).round(decimals=4).tolist()


@pytest.fixture
def root(tmp_path):
    shoot(tmp_path / "anna")
    (tmp_path / "lights.csv").write_text(TABLE)
    return tmp_path


def test_version_1_opens_for_ever():
    dataset = folder(VERSION_1)
    assert Splits(dataset).subjects == {"train": [], "val": ["anna"], "test": ["010"], "all": ["010", "anna"]}
    assert dataset.config.pair_offsets == [1]
    assert dataset.captures()[0].groups == {"skin_tone": "V-VI"}
    front, side, _ = loaded(VERSION_1).values()
    assert front.names == ["f1", "f2", "f10"]
    torch.testing.assert_close(front.lights, torch.tensor([[0, 0, 1], [0.5, 0, 0], [0, 1.299, 0]]))
    torch.testing.assert_close(side.lights, torch.tensor([[-1, 0, 0], [0, 0, 0.5], [0, 1.299, 0]]))
    colours = torch.tensor([[25 / 127.5] * 3, [0.4] * 3, [0.8 * 1.299 / 2, 0.8 * 1.299, 0.8 * 1.299]])
    torch.testing.assert_close(front.images[..., 0, 0], colours)
    assert front.mask[0, 0].tolist() == [0, 1, 1, 1] and side.mask is None
    truth = {name: value[:, 0, 0].tolist() for name, value in front.truth.items()}
    assert truth == {"albedo": [0.25] * 3, "normals": pytest.approx([-0.6, 0, 0.8]), "depth": [1.5]}
    assert front.frame_truth["visibility"].shape == (3, 1, 4, 4)


def test_the_stage_written_and_read_back_gives_the_same_pairs(tmp_path):
    stage = VirtualStage(VirtualStage.Config(subjects=3, lights=5, size=24, margin=0.25, pair_offsets=[1, 2]))
    export(stage, tmp_path / "out")
    copy = folder(tmp_path / "out", size=24, margin=0.25)
    ours, theirs = Splits(stage), Splits(copy)
    assert ours.subjects == theirs.subjects
    for split in SPLITS:
        before, after = (
            scoring_batch(
                scored_pairs(s[split], s.dataset.config.pair_offsets), stage.config, ["depth", "uv"]
            )
            for s in (ours, theirs)
        )
        assert len(before.inputs["source_image"]) == 10
        assert torch.equal(before.inputs["source_image"], after.inputs["source_image"])
        torch.testing.assert_close(after.guidance, before.guidance)
        described = [
            [(e.capture.name, e.capture.groups, e.frame_names) for e in s[split]] for s in (ours, theirs)
        ]
        assert described[0] == described[1]


def test_exported_names_stay_inside_the_folder(tmp_path):
    class Odd(Dataset):
        name = "odd"

        def captures(self):
            return [Capture("010", "../up")]

        def load(self, capture):
            images = torch.arange(1.0, 4).view(3, 1, 1, 1).expand(3, 3, 4, 4)
            return Frames(images, torch.eye(3), ["../a", "=b", "mask"], torch.ones(1, 4, 4))

    export(Odd(), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert folder(tmp_path / "out").captures()[0].subject == "010"
    assert [levels(frames) for frames in loaded(tmp_path / "out").values()] == [[1, 2, 3]]


def test_natural_order_despite_strays_and_upper_case(root, capsys):
    (root / "anna/f2.exr").rename(root / "anna/F2.EXR")
    (root / "lights.csv").rename(root / "Lights.CSV")
    for stray in ("anna/._f1.exr", "anna/Thumbs.db", "anna/notes.txt", "logo.png", ".DS_Store"):
        (root / stray).write_text("stray")
    shoot(root / "__MACOSX/anna")
    shoot(root / "anna/previews")
    assert {name: levels(frames) for name, frames in loaded(root).items()} == {"anna": [1, 2, 3]}


@pytest.mark.parametrize(
    "names", [("D:\\RTI\\F10.EXR", "f1.exr", "f2.exr"), ("f10.jpg", "f1", "f2"), (10, 1, 2)]
)
def test_names_decide_the_order(root, names, capsys):
    rows = zip(("image", *names), TABLE.splitlines(), strict=True)
    (root / "lights.csv").write_text("\n".join(f"{name},{row}" for name, row in rows))
    shoot(root / "anna", ["thumbnail.exr"])
    assert levels(loaded(root)["anna"]) == [3, 1, 2]
    assert "thumbnail.exr" in capsys.readouterr().err


def test_a_count_that_differs_names_both(root):
    shoot(root / "ben", ["1.exr", "2.exr", "3.exr", "4.exr"])
    with pytest.raises(RelightError, match=r"has 3 lights, but .*ben has 4 frames"):
        loaded(root)


def test_a_missing_frame_is_named(root):
    (root / "lights.csv").write_text("f1 0 0 1\nf2 1 0 0\nf3 0 1 0")
    with pytest.raises(RelightError, match="lacks f3"):
        loaded(root)
    assert levels(loaded(root, match="order")["anna"]) == [1, 2, 3]


def test_a_large_stage_is_described_without_renaming(tmp_path):
    for camera in ("Cam01", "Cam02"):
        shoot(tmp_path / camera / "ID7", [f"ID7.{index:06d}.exr" for index in range(5)])
        shoot(tmp_path / "masks" / camera, ["ID7.exr"])
    (tmp_path / "positions.txt").write_text("0 150 200\n200 150 0\n0 350 0")
    (tmp_path / "capture.yaml").write_text("""
        folders: "Cam{camera}/{subject}"
        mask: "masks/Cam{camera}/{subject}.*"
        full_every: 3
        lights: positions.txt
        centre: [0, 150, 0]
        cameras: {01: {roll: 90}, 02: {azimuth: 90}}
        subjects: {ID7: anna}
    """)
    rolled, side = loaded(tmp_path).values()
    assert {capture.subject for capture in folder(tmp_path).captures()} == {"anna"}
    assert levels(side) == [2, 3, 5] and side.mask is not None
    torch.testing.assert_close(side.lights, torch.tensor([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]]))
    torch.testing.assert_close(rolled.lights, torch.tensor([[0.0, 0, 1], [0, -1, 0], [1, 0, 0]]))


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("version: 2\nnew_key: 1", "version 2.*Upgrade"),
        ("", "keys and values"),
        ("encodng: linear", "Did you mean `encoding`"),
        ("axes: x,y,z\naxes: y,x,z", "repeats `axes`"),
        ("axes: x,x,z", "once each"),
        ("mask: *.png", "quote"),
        ("lights: ../lights.csv", "leaves the folder"),
        ("mask: /tmp/mask.png", "leaves the folder"),
        ("lights: C:\\lights.csv", "leaves the folder"),
        ("cameras: {a: {rotation: [[2, 0, 0], [0, 1, 0], [0, 0, 1]]}}", "not a rotation"),
        ("cameras: {a: {azimuth: 0}}", "no pose for camera `anna`"),
    ],
)
def test_a_faulty_manifest_names_the_cause(root, manifest, cause):
    (root / "capture.yaml").write_text(manifest)
    with pytest.raises(RelightError, match=f"capture.yaml.*{cause}"):
        loaded(root)


def test_the_motion_filter_drops_a_sequence_from_every_camera_and_says_so(root, capsys):
    shutil.rmtree(root / "anna")
    face = torch.rand(3, 128, 128, generator=torch.Generator().manual_seed(0)) * 0.1
    face[:, 40:90, 40:90] += 0.5
    for place, last in {"still/a": 0.9 * face, "moved/a": face, "moved/b": face.roll(4, 2)}.items():
        shoot(root / "anna" / place)
        write_image(root / "anna" / place / "full_start.exr", face)
        write_image(root / "anna" / place / "full_end.exr", last)
    assert list(loaded(root)) == ["anna/still/a"]
    assert "Dropped anna/moved" in capsys.readouterr().err
    assert len(loaded(root, motion_limit=None)) == 3


def test_the_cache_follows_tables_manifests_and_settings(root):
    def first_light(**settings):
        return Splits(folder(root, size=16, **settings))["all"][0].frames().lights[0].tolist()

    assert first_light() == [0, 0, 1]
    (root / "lights.csv").write_text(TABLE.replace("0,0,1", "0,0,-1"))
    assert first_light() == [0, 0, -1]
    (root / "capture.yaml").write_text("axes: z,y,x")
    assert first_light() == [-1, 0, 0]
    assert first_light(axes="x,-z,y") == [0, 1, 0]


def test_frames_shrink_as_they_are_read_and_must_agree_in_size(root):
    shoot(root / "anna", size=(96, 64))
    assert loaded(root, size=16)["anna"].images.shape == (3, 3, 24, 16)
    shoot(root / "anna", ["mask.exr"], size=(48, 32))
    with pytest.raises(RelightError, match=r"mask.exr is 32×48, but f1.exr is 64×96"):
        loaded(root)


def test_rtibuilder_keeps_its_table_in_another_folder(tmp_path):
    shoot(tmp_path / "jpeg-exports")
    (tmp_path / "assembly-files").mkdir()
    (tmp_path / "assembly-files/coin.lp").write_text(
        "3\nC:\\x\\f2.exr 0 0 1\nC:\\x\\f1.exr 1 0 0\nf10.exr 0 1 0"
    )
    assert levels(loaded(tmp_path)["jpeg-exports"]) == [2, 1, 3]


def fingerprint(root, **settings):
    return Splits(folder(root, size=16, **settings)).describe("all")["fingerprint"]


def test_only_what_decides_pixels_and_lights_is_a_captures_identity(root):
    before = fingerprint(root)
    (root / "capture.yaml").write_text(
        "# Tuesday\naxes: +X, Y, Z\ngroups: {anna: {a: b}}\nsplit: {val: [anna]}"
    )
    (root / "lights.csv").write_bytes(b"y;x;z;intensity\r\n-0;0,0;1;1\r\n0;1;0;1\r\n1;0;0;1\r\n")
    assert fingerprint(root) == before
    seen = {before}
    changes = ("exposure: 0.5", "axes: y,x,z", "centre: [0, 0, 0.1]", "cameras: {anna: {roll: 5}}")
    for manifest in changes:
        (root / "capture.yaml").write_text(manifest)
        seen.add(fingerprint(root))
    assert len(seen) == 1 + len(changes)


def test_the_part_that_a_file_plays_is_in_a_captures_identity(root):
    write_image(root / "anna/mask.exr", torch.full((3, 4, 4), 0.5))
    as_mask = fingerprint(root)
    (root / "anna/mask.exr").rename(root / "anna/ambient.exr")
    assert fingerprint(root) != as_mask


def test_runs_of_format_1_knew_a_capture_by_its_table_and_manifest_too():
    version, files = folder(VERSION_1).captures()[1].format_1
    assert version == "1 x,z,-y linear name"
    names = ["f1.png", "f2.png", "f10.png", "ambient.png", "lights.csv", "capture.yaml"]
    assert [path.name for path in files] == names


def test_a_data_set_leaves_the_experiments_settings_alone():
    experiment = load_experiment("ours_dssim", ["data.type=folder", f"data.root={VERSION_1}"], Registry())
    before = plain(experiment)
    data = Splits(experiment.data.create())
    data.dataset.config.augment.zoom = 0.4
    assert data.dataset.config.pair_offsets == [1]
    assert plain(experiment) == before


@pytest.fixture
def people(root):
    """Anna sat twice, as `anna` and as `ID7`."""
    for name in ("ID7", "ben", "José"):
        shoot(root / name / "smile" / "front")

    def described(manifest):
        (root / "capture.yaml").write_text(manifest, encoding="utf-8")
        return Splits(folder(root))

    return described


@pytest.mark.parametrize(
    "subjects", ["{id7: anna}", "{ID7: Anna}", "{ID7/smile: anna}", "{'id7\\Smile\\front': anna}"]
)
def test_one_person_under_two_spellings_stays_in_one_split(people, subjects):
    data = people(f"subjects: {subjects}\nsplit: {{test: [ANNA], val: [jose\u0301]}}")
    assert [capture.name for capture in data.captures("test")] == ["ID7/smile/front", "anna"]
    assert (data.subjects["train"], data.subjects["val"]) == (["ben"], ["José"])


def test_folders_that_differ_only_in_case_are_one_person(tmp_path):
    for place in ("left/anna", "right/Anna"):
        shoot(tmp_path / place)
    (tmp_path / "lights.csv").write_text(TABLE)
    (tmp_path / "capture.yaml").write_text("folders: '{camera}/{subject}'")
    assert len(Splits(folder(tmp_path)).subjects["all"]) == 1


def test_a_folders_name_in_the_split_stands_for_whom_it_shows(people):
    assert people("subjects: {ID7: anna}\nsplit: {test: [ID7]}").subjects["test"] == ["anna"]
    with pytest.raises(RelightError, match="share anna"):
        people("subjects: {ID7: anna}\nsplit: {test: [ID7], train: [anna]}")


def test_groups_reach_subjects_folders_and_sequences_in_any_case(people):
    data = people("subjects: {ID7: anna}\ngroups: {ANNA: {a: x, b: x}, id7: {b: y}, Ben/smile: {c: z}}")
    groups = {capture.name.partition("/")[0]: capture.groups for capture in data.captures("all")}
    assert groups == {
        "ID7": {"a": "x", "b": "y"},
        "anna": {"a": "x", "b": "x"},
        "ben": {"c": "z"},
        "José": {},
    }


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("subjects: {ID_7: anna}", "`subjects` names `ID_7`.*Did you mean `ID7`"),
        ("subjects: {second_sitting: anna}", "`subjects` names `second_sitting`"),
        ("subjects: {id7: anna, Id7: ben}", "both `id7` and `Id7`"),
        ("groups: {ana: {a: b}}", "`groups` names `ana`.*Did you mean `anna`"),
        ("groups: {ben/smiel: {a: b}}", "Did you mean `ben/smile`"),
        ("split: {test: [ben, Jose]}", "`split.test` names `Jose`.*Did you mean `José`"),
    ],
)
def test_a_misspelt_name_is_refused(people, manifest, cause):
    with pytest.raises(RelightError, match=f"capture.yaml.*{cause}"):
        people(manifest)


def test_a_part_of_the_data_opens_with_the_whole_manifest(people, capsys):
    data = people(
        "subjects: {anna: a, ID7: a, ID8: c, ben: b, José: j}\ngroups: {zoe: {a: b}}\nsplit: {test: [a, zoe]}"
    )
    assert data.subjects["train"] == ["b", "j"] and "`ID8`" in capsys.readouterr().err


def test_arrays_are_frames_beside_a_table_that_is_one(tmp_path):
    np.save(tmp_path / "lights.npy", np.eye(3))
    for number in range(3):
        np.save(tmp_path / f"{number}.npy", np.full((8, 10, 3), 0.25 * (number + 1)))
    np.save(tmp_path / "mask.npy", np.eye(8, 10, dtype=bool))
    np.save(tmp_path / "albedo.npy", np.full((3, 8, 10), 0.5))
    for normals in (np.array([-1.0, 1, 1]), np.array([0, 255, 255], np.uint8)):
        np.save(tmp_path / "normals.npy", np.tile(normals, (8, 10, 1)))
        (frames,) = loaded(tmp_path).values()
        assert frames.truth["normals"][:, 0, 0].tolist() == [-1, 1, 1]
    assert levels(frames) == [0.25, 0.5, 0.75] and torch.equal(frames.lights, torch.eye(3))
    assert torch.equal(frames.mask[0], torch.eye(8, 10)) and frames.truth["albedo"].mean() == 0.5
    np.save(tmp_path / "mask.npy", np.eye(8, 10, dtype=np.int64))
    with pytest.raises(RelightError, match=r"mask\.npy holds int64"):
        loaded(tmp_path)


def test_colour_tags_change_frames_but_not_masks_or_normals(tmp_path):
    (tmp_path / "lights.csv").write_text(TABLE)
    tags = PngImagePlugin.PngInfo()
    tags.add(b"sRGB", b"\0")
    for name in ("1", "2", "3", "mask", "normals"):
        Image.fromarray(np.full((4, 4), 32768, np.uint16)).save(tmp_path / f"{name}.png", pnginfo=tags)
    (frames,) = loaded(tmp_path).values()
    assert levels(frames) == pytest.approx([0.214] * 3, abs=1e-3)
    assert [frames.mask.mean(), frames.truth["normals"].mean()] == pytest.approx([0.5, 0], abs=1e-3)
    assert folder(tmp_path).captures()[0].format_1 is None
    assert folder(tmp_path, encoding="linear").captures()[0].format_1 is not None
