"""`relightlab view`: its server, its drafts and its files."""

import io
import json
import queue
import re
import shutil
import tempfile
import threading
from concurrent.futures import CancelledError
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms, ImageDraw
from viewer_support import encoded, face, pixels, serving, without_weights

import relightlab
from relightlab.errors import RelightError
from relightlab.imaging.colour import fit_highlights
from relightlab.imaging.envmaps import envmap_lighting, neutral_exposure, turned
from relightlab.imaging.images import to_bytes, write_image
from relightlab.photos.portrait import Portrait
from relightlab.physics import Lighting, direction
from relightlab.physics.skies import builtin_maps
from relightlab.viewer.previews import PreviewModel
from relightlab.viewer.runs import open_runs
from relightlab.viewer.scene import Refusal, Scene
from relightlab.viewer.server import MAX_UPLOAD_BYTES, Viewer
from relightlab.viewer.session import DRAFT_PIXELS, Session
from relightlab.viewer.shelves import File

FRONTAL = {"run": 0, "photo": 0, "faces": [[40, 35, 48, 48, 0]], "light": {"lamps": [[0, 0, 1, 1, 1]]}}


@pytest.fixture
def session(runs, portrait_file):
    session = Session(runs, 512)
    session.shelves.add_photo(portrait_file, "face.png")
    session.shelves.add_map(builtin_maps()["sunset"], "sunset")
    return session


@pytest.fixture
def viewer(session):
    with serving(session) as server:
        yield server


def ask(viewer, path, body=None, method=None, **headers):
    connection = HTTPConnection(*viewer.server_address, timeout=60)
    body = json.dumps(body) if isinstance(body, dict) else body
    headers = {"Authorization": f"token {viewer.token}"} | headers
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method or ("GET" if body is None else "POST"), path, body, names)
    answer = connection.getresponse()
    content = answer.read()
    connection.close()
    return answer.status, content


def draw(viewer, **scene):
    status, content = ask(viewer, "/draw", FRONTAL | scene)
    assert status == 200, content
    return pixels(content)


def opened(session, name, content, shelf="photos"):
    return session.shelves.open(File(name, content), shelf)["item"]


def scene_of(photo, **changes):
    fields = FRONTAL | {"photo": photo["id"], "faces": photo["faces"]} | changes
    return Scene.parse(json.dumps(fields).encode())


def test_it_shows_what_portrait_gives(viewer, session, runs, portrait_file):
    portrait = Portrait(runs[1][1], portrait_file)
    own = {"run": 1, "faces": session.shelves.photos.entries[0]["faces"]}
    lamps = Lighting(direction(torch.tensor([[40, -70]]), 10), torch.tensor([[[1, 0.5, 0.2], [0, 0, 0.5]]]))
    drawn = draw(viewer, **own, light={"lamps": [[40, 10, 1, 0.5, 0.2], [-70, 10, 0, 0, 0.5]]})
    assert np.abs(drawn - to_bytes(fit_highlights(portrait.relight(lamps))).numpy()).max() <= 1
    sunset = own | {"light": {"map": 0, "rotation": -100, "exposure": 0.5}}
    room = envmap_lighting(builtin_maps()["sunset"])
    expected = to_bytes(fit_highlights(portrait.relight(turned(room, -100, neutral_exposure(room) + 0.5))))
    assert np.abs(draw(viewer, **sunset, moving="light") - expected.numpy()).mean() < 3
    assert np.abs(draw(viewer, **sunset) - expected.numpy()).max() <= 1


def test_a_draft_is_a_small_copy_of_the_sharp_picture(session):
    photo = opened(session, "large.png", encoded(face(640)))
    sharp, draft = (pixels(session.draw(scene_of(photo, moving=one)).content) for one in (None, "light"))
    assert sharp.shape == (512, 512, 3) and draft[..., 0].size == pytest.approx(DRAFT_PIXELS, rel=0.01)
    assert np.abs(draft - Image.fromarray(sharp.astype("uint8")).resize(draft.shape[:2])).mean() < 3


def test_a_picture_that_is_no_longer_wanted_is_given_up(session, runs):
    scene, answers = scene_of(session.shelves.photos.entries[0]), [False, False]
    with pytest.raises(CancelledError):
        session.draw(scene, lambda: answers.pop() if answers else True)
    assert pixels(session.draw(scene).content).shape == (128, 128, 3)


def test_save_writes_what_the_command_writes(session, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wide, exif = Image.new("RGB", (900, 300), "grey"), Image.Exif()
    wide.paste(face(300), (0, 0))
    wide.paste(face(280), (560, 20))
    exif.update({ExifTags.Base.Model: "Box camera", ExifTags.IFD.GPSInfo: {ExifTags.GPS.GPSLatitudeRef: "N"}})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    wide.save("Two: of us.JPG", exif=exif, icc_profile=profile)
    Image.linear_gradient("L").resize((700, 400)).save("wall.png")
    face().save("like.png")
    write_image("room.exr", builtin_maps()["sunset"])
    photo, like, wall, room = (
        opened(session, name, Path(name).read_bytes(), shelf)
        for name, shelf in [
            ("Two: of us.JPG", "photos"),
            ("like.png", "photos"),
            ("wall.png", "backdrops"),
            ("room.exr", "maps"),
        ]
    )
    assert len(photo["faces"]) == 2
    for changes, options in [
        (
            {"strength": 0.6, "backdrop": wall["id"]},
            {"lights": ["0,0"], "strength": 0.6, "backdrop": "wall.png"},
        ),
        ({"light": {}, "face": 2}, {"even": True, "face": 2}),
        ({"light": {"like": like["id"], "faces": like["faces"]}}, {"like": "like.png"}),
        (
            {"light": {"map": room["id"], "rotation": 70}, "backdrop": "map"},
            {"envmap": "room.exr", "rotation": 70, "backdrop": "envmap"},
        ),
    ]:
        saved = session.save(scene_of(photo, **changes))
        [written] = relightlab.relight(runs[0][1], "Two: of us.JPG", "out.jpg", **options)
        assert np.abs(pixels(saved.content) - pixels(written.read_bytes())).mean() < 0.1, options
    picture = Image.open(io.BytesIO(saved.content))
    assert (saved.name, picture.format, picture.size) == ("Two_ of us-dome-relit.jpg", "JPEG", (900, 300))
    assert picture.info["icc_profile"] == profile and picture.getexif()[ExifTags.Base.Model] == "Box camera"
    assert not picture.getexif().get_ifd(ExifTags.IFD.GPSInfo)


def test_a_photo_override_reaches_every_run_and_save_names_the_upsampler(trained, tmp_path):
    runs = open_runs(
        [trained.path, shutil.copytree(trained.path, tmp_path / "copy")], [], ["photo.upsampler.type=none"]
    )
    session = Session(runs, 128)
    photo = opened(session, "face.png", encoded(face()))
    for changes in ({"run": 0}, {"run": 1, "layer": "albedo"}):
        saved = session.save(scene_of(photo, **changes))
        assert Image.open(io.BytesIO(saved.content)).info["Software"].endswith(" upsampler=none")


def test_a_saved_tiff_keeps_its_depth(session):
    saved = session.save(scene_of(opened(session, "scan.tif", encoded(face(), "TIFF"))))
    assert Image.open(io.BytesIO(saved.content)).tag_v2[ExifTags.Base.BitsPerSample] == (8, 8, 8)


def test_a_turned_head_is_shown_and_saved_as_the_command_makes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs, cut_out, outline = open_runs(["pretrained:field"], []), np.array(face()), Image.new("L", (128, 128))
    ImageDraw.Draw(outline).ellipse((20, 6, 108, 150), 255)
    cut_out[np.asarray(outline) == 0] = (0, 255, 0)  # the erased background
    cut_out[..., 2] //= 2  # a yellow light, to be corrected
    Image.fromarray(np.dstack([cut_out, outline])).save("cut.png")
    Image.new("RGB", (8, 8), "blue").save("wall.png")
    session = Session(runs, 128)
    photo = opened(session, "cut.png", Path("cut.png").read_bytes())
    wall = opened(session, "wall.png", Path("wall.png").read_bytes(), "backdrops")
    for changes, options in [
        ({"view": (25, 0), "strength": 0.4, "backdrop": wall["id"]}, {"backdrop": "wall.png"}),
        ({"view": (60, 0)}, {}),
        ({"view": (25, 0), "auto_correct": True}, {}),
    ]:
        scene = scene_of(photo, **changes)
        relightlab.relight(runs[0][1], "cut.png", "out.png", lights=["0,0"], **changes | options)
        files = io.BytesIO(session.save(scene).content), "out.png"
        saved, written = (np.asarray(Image.open(file).convert("RGBA"), float) for file in files)
        shown, alpha = pixels(session.draw(scene).content), written[..., 3]
        assert np.abs(saved - written).max() <= 1, changes
        assert np.abs(shown - written[..., :3])[alpha == 255].mean() < 1 and alpha[60, 64] == 255, changes
        assert alpha[0, 0] == (255 if options else 0), changes
        assert written[alpha == 255, :3].any(1).mean() > 0.9, changes  # and no black silhouette stays
        assert (shown[..., 1] - shown[..., 0] > 100).mean() < 0.002, changes  # no green shows
    assert np.abs(alpha - outline).mean() > 2  # it has turned with the head
    Image.open("cut.png").save("two.png", append_images=[Image.open("cut.png").rotate(1)], save_all=True)
    relightlab.relight(runs[0][1], "two.png", "turned.png", lights=["0,0"], view=(25, 0))
    animated = np.asarray(Image.open("turned.png").convert("RGBA"), float)[..., 3]
    assert np.abs(animated - alpha).mean() < min(5, np.abs(animated - outline).mean())
    with pytest.raises(Refusal, match="Turn less, or set Strength"):
        session.draw(scene_of(photo, view=(60, 0), strength=0.5))


def test_a_faint_layer_is_brightened_and_says_so(session):
    scene = scene_of(session.shelves.photos.entries[0], layer="gloss")
    drawn = session.draw(scene)
    assert drawn.gain == 16 and (pixels(drawn.content) == round(255 * 0.05 * 16)).all()
    assert session.save(scene).name == "face-dome-gloss-x16.png"
    assert session.draw(scene_of(session.shelves.photos.entries[0], run=1, layer="albedo")).gain == 1


def test_a_run_has_the_name_that_its_report_and_a_comparison_give(trained, tmp_path):
    for folder in ("monday", "tuesday"):
        shutil.copytree(trained.path, tmp_path / folder)
    for paths in ([tmp_path / "monday"], [tmp_path]):
        names = [run["name"] for run in Session(open_runs(paths, []), 128).contents()["runs"]]
        assert names == [row.name for row in relightlab.compare(paths).rows]
        assert f"<h1>{names[0].removesuffix(' [monday]')}</h1>" in trained.report.read_text("utf-8")


def test_previews_are_close_and_render_their_frames_once(runs, monkeypatch):
    model, calls = runs[0][1], []
    frames = model.one_light_frames
    monkeypatch.setattr(model, "one_light_frames", lambda *given: calls.append(given) or frames(*given))
    preview, encoded = PreviewModel(model), model.encode(torch.ones(1, 3, 16, 16))
    lighting = envmap_lighting(builtin_maps()["sunset"])
    for quality in ("stored", "rough"):
        preview.quality = quality
        for view in (None, (30.0, 0.0)):
            tolerance = 0.015 if quality == "stored" and view is None else 0.06
            for rotation in (0, 77, 200):
                pair = (each.render(encoded, turned(lighting, rotation), view) for each in (preview, model))
                assert 0 < torch.sub(*(layers["image"] for layers in pair)).abs().mean() < tolerance
    assert len(calls) == 1


def test_layers_that_cannot_be_shown_say_why(viewer):
    two = {"lamps": [[0, 0, 1, 1, 1], [50, 0, 1, 1, 1]]}
    for scene, message in [
        ({"layer": "albedo"}, b"no albedo layer"),
        ({"run": 1, "layer": "visibility", "light": two}, b"Use a single light"),
    ]:
        status, content = ask(viewer, "/draw", FRONTAL | scene)
        assert status == 422 and message in content
    assert draw(viewer, run=1, layer="visibility").shape == (32, 32, 3)
    assert (draw(viewer, run=1, layer="albedo", light=two) == draw(viewer, run=1, layer="albedo")).all()


def test_it_listens_on_loopback_and_answers_only_its_own_page(viewer):
    assert viewer.socket.getsockname()[0] == "127.0.0.1"
    assert ask(viewer, "/draw", FRONTAL, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200
    for headers in (
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Host": "example.test", "Origin": "http://example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert ask(viewer, "/session", **headers)[0] == 403
        assert ask(viewer, "/draw", b"", **headers)[0] == 403


def test_it_answers_only_with_its_token(viewer, runs, portrait_file):
    for wrong in ("", "token ", f"token {viewer.token[:-1]}", "token é"):
        for path, body in [
            ("/", None),
            ("/session", None),
            ("/draw", FRONTAL),
            ("/save", FRONTAL),
            ("/photos", b""),
            ("/maps", b""),
            ("/backdrops", b""),
        ]:
            status, content = ask(viewer, path, body, Authorization=wrong)
            assert status == 403 and viewer.token.encode() not in content
        assert ask(viewer, "/photos/0", method="DELETE", Authorization=wrong)[0] == 403
    assert ask(viewer, f"/?{urlsplit(viewer.url).query}", Authorization="")[0] == 200
    with Viewer(Session(runs, 128)) as other:
        assert other.token != viewer.token


def test_a_fault_is_told_in_the_terminal_and_it_goes_on(viewer, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Session, "draw", lambda *_: 1 / 0)
        assert ask(viewer, "/draw", FRONTAL) == (500, b"The viewer failed. The terminal has the details.")
    assert "ZeroDivisionError" in caplog.text and viewer.token not in caplog.text
    assert draw(viewer).shape == (128, 128, 3)


def test_it_serves_no_file_but_its_own(viewer, portrait_file):
    assert b"<canvas" in ask(viewer, "/")[1]
    for path in ("/server.py", "/../server.py", "/%2e%2e/server.py", "/page/", portrait_file.as_posix()):
        assert ask(viewer, path)[0] == 404


def test_bad_requests_are_refused_and_it_goes_on(viewer):
    assert ask(viewer, "/photos", b"", Content_Length=str(MAX_UPLOAD_BYTES + 1))[0] == 413
    assert ask(viewer, "/photos", b"", Content_Length="-1")[0] == 411
    for scene in (
        b"\xff{",
        b"[]",
        FRONTAL | {"run": -1},
        FRONTAL | {"photo": 5},
        FRONTAL | {"light": {"lamps": []}},
        FRONTAL | {"light": {"lamps": [[float("nan"), 0, 1, 1, 1]]}},
        FRONTAL | {"light": {"map": 0, "rotation": 0, "exposure": 900}},
        FRONTAL | {"faces": []},
        FRONTAL | {"faces": [[900, 900, 50, 50]]},
        FRONTAL | {"backdrop": "map"},
        FRONTAL | {"strength": -1},
    ):
        for path in ("/draw", "/save"):
            status, content = ask(viewer, path, scene)
            assert status == 422 and not re.search(rb"--|[/(`]", content), (scene, content)
    assert draw(viewer).shape == (128, 128, 3)


def test_uploads_are_named_in_errors_and_leave_no_file(viewer, portrait_file, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    for path, content, message in [
        ("/photos?name=notes.jpg", b"not a picture", "notes.jpg cannot be opened. Choose"),
        ("/photos?name=empty.hdr", b"", "empty.hdr cannot be opened. Choose"),
        ("/backdrops?name=clip.mp4", b"not a picture", "clip.mp4 is a video."),
        (
            "/maps?name=square.png",
            portrait_file.read_bytes(),
            "square.png cannot be opened as an environment",
        ),
    ]:
        status, answer = ask(viewer, path, content)
        assert status == 422 and answer.decode().startswith(message) and not re.search(rb"--|[/(`]", answer)
    status, content = ask(viewer, f"/photos?name={quote('../../é.png')}", portrait_file.read_bytes())
    assert status == 200 and json.loads(content)["item"]["faces"]
    assert (draw(viewer, photo=1) == draw(viewer, photo=0)).all()
    assert ask(viewer, "/save", FRONTAL | {"photo": 1})[0] == 200
    assert [path.name for path in tmp_path.rglob("*")] == ["temporary"]


def test_the_command_serves_a_sample_until_it_is_interrupted(cli, trained, monkeypatch, three_threads):
    seen, addresses = [], queue.Queue()

    def serve_once(server):
        threading.Thread(target=server.handle_request).start()
        seen.append((server.url, json.loads(ask(server, "/session")[1])))
        assert torch.get_num_threads() == 2
        address = addresses.get(timeout=60)  # which other users can read in the browser's command line
        page = Path(url2pathname(urlsplit(address).path))
        assert server.token not in address and server.url in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0
        raise KeyboardInterrupt

    monkeypatch.setattr("webbrowser.open", addresses.put)
    monkeypatch.setattr(Viewer, "serve_forever", serve_once)
    status, out, _ = cli("view", trained.path, "--size", 256)
    [(url, session)] = seen
    assert (status, out) == (0, url + "\n")
    assert session["photos"][0]["faces"] and session["maps"] and "albedo" in session["runs"][0]["layers"]


def test_the_command_names_what_is_wrong(cli, trained, viewer, portrait_file, tmp_path, three_threads):
    for arguments, message in [
        ([tmp_path], "holds no run"),
        ([trained.path, "--photo", tmp_path / "gone.png"], "gone.png"),
        ([trained.path, "--photo", portrait_file, "--port", viewer.port], "Choose another --port"),
        ([trained.path, "--device", "abacus"], "abacus"),
    ]:
        status, out, err = cli("view", *arguments, "--no-browser")
        assert (status, out) == (1, "") and message in err


def test_an_oracle_is_refused_by_name_and_left_out_of_a_folder(trained, tmp_path, capsys):
    model = {"encoder": {"type": "oracle"}, "renderer": {"type": "lambertian"}}
    oracle = without_weights(trained, tmp_path / "oracle", "oracle", model)
    shutil.copytree(trained.path, tmp_path / "ours")
    with pytest.raises(RelightError, match="is an oracle"):
        open_runs([oracle], [])
    assert [run.path.name for run, _ in open_runs([tmp_path], [])] == ["ours"]
    assert "left out" in capsys.readouterr().err
