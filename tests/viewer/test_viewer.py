"""`relightlab view`: its server, its drafts, and its page in a browser."""

import base64
import io
import json
import queue
import shutil
import tempfile
import threading
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
import skimage.data
import torch
import yaml
from PIL import Image
from test_compare import QUIET_BROWSER

import relightlab
from relightlab import Renderer
from relightlab.errors import RelightError
from relightlab.imaging.envmaps import envmap_lighting, turned
from relightlab.imaging.images import to_bytes, write_image
from relightlab.photos.outputs import fit_highlights
from relightlab.photos.portrait import Portrait
from relightlab.physics import Lighting, direction, lambert, unit
from relightlab.physics.skies import builtin_maps
from relightlab.viewer.browser import open_in_browser
from relightlab.viewer.previews import PreviewModel
from relightlab.viewer.server import MAX_UPLOAD_BYTES, Viewer
from relightlab.viewer.session import Session, open_runs

ODD = "<b>&é"
FRONTAL = {"run": 0, "photo": 0, "lamps": [[0, 0, 1, 1, 1]]}


class Dome(Renderer):
    """The photo on a matt dome, so that the lit side is known. The dome turns with the viewpoint's lights."""

    name = "dome"
    needs = ("source_image", "target_light", "target_view")
    gives = {"normals": 3, "image": 3}

    def forward(self, layers):
        photos = layers["source_image"]
        y, x = torch.meshgrid(*(torch.linspace(-1.5, 1.5, side) for side in photos.shape[2:]), indexing="ij")
        normals = unit(torch.stack([x, -y, torch.ones_like(x)])).expand_as(photos)
        return {"normals": normals, "image": photos * lambert(normals, layers["target_light"])}


class DomePlugin:
    @relightlab.hookimpl
    def relightlab_components(self):
        return [Dome]


def without_weights(trained, path, model):
    """A copy of a finished run, with another model."""
    run = relightlab.Run(shutil.copytree(trained.path, path))
    (path / "config.yaml").write_text(yaml.safe_dump(trained.config | {"model": model}), "utf-8")
    run.save_weights({})
    return run


@pytest.fixture(scope="module")
def dome_run(trained, tmp_path_factory):
    return without_weights(trained, tmp_path_factory.mktemp("runs") / "dome", {"renderer": {"type": "dome"}})


@pytest.fixture(scope="module")
def portrait_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "face.png"
    Image.fromarray(skimage.data.astronaut()[:256, 96:352]).resize((128, 128)).save(path)
    return path


@pytest.fixture(scope="module")
def runs(dome_run, trained):
    return open_runs([dome_run, trained], [DomePlugin()])


@pytest.fixture
def viewer(runs, portrait_file):
    session = Session(runs, 128)
    session.add_photo(portrait_file, "face.png")
    session.add_map(builtin_maps()["sunset"], "sunset")
    with Viewer(session) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def ask(viewer, path, body=None, **headers):
    connection = HTTPConnection(*viewer.server_address, timeout=60)
    body = json.dumps(body) if isinstance(body, dict) else body
    headers = {"Authorization": f"token {viewer.token}"} | headers
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", path, body, names)
    answer = connection.getresponse()
    content = answer.read()
    connection.close()
    return answer.status, content


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), float)


def draw(viewer, **scene):
    status, content = ask(viewer, "/draw", FRONTAL | scene)
    assert status == 200, content
    return pixels(content)


def test_it_shows_what_portrait_gives(viewer, runs, portrait_file):
    portrait = Portrait(runs[1][1], portrait_file)
    lamps = Lighting(direction(torch.tensor([[40, -70]]), 10), torch.tensor([[[1, 0.5, 0.2], [0, 0, 0.5]]]))
    drawn = draw(viewer, run=1, lamps=[[40, 10, 1, 0.5, 0.2], [-70, 10, 0, 0, 0.5]])
    assert np.abs(drawn - to_bytes(fit_highlights(portrait.relight(lamps))).numpy()).max() <= 1
    sunset = {"run": 1, "map": {"id": 0, "rotation": -100, "exposure": 0.5}}
    relit = portrait.relight(envmap_lighting(builtin_maps()["sunset"], -100, 0.5))
    expected = to_bytes(fit_highlights(relit)).numpy()
    assert np.abs(draw(viewer, **sunset, moving="light") - expected).mean() < 3
    assert np.abs(draw(viewer, **sunset) - expected).max() <= 1


def test_previews_are_close_and_render_their_frames_once_per_viewpoint(runs, monkeypatch):
    model, calls = runs[0][1], []
    frames = model.one_light_frames
    monkeypatch.setattr(model, "one_light_frames", lambda *given: calls.append(given) or frames(*given))
    preview, encoded = PreviewModel(model), model.encode(torch.ones(1, 3, 16, 16))
    lighting = envmap_lighting(builtin_maps()["sunset"])
    for quality, tolerance in (("stored", 0.015), ("rough", 0.06)):
        preview.quality = quality
        for view in (None, (30.0, 0.0)):
            for rotation in (0, 77, 200):
                pair = (each.render(encoded, turned(lighting, rotation), view) for each in (preview, model))
                assert 0 < torch.sub(*(layers["image"] for layers in pair)).abs().mean() < tolerance
    assert len(calls) == 2


def test_layers_that_cannot_be_shown_say_why(viewer):
    two = [[0, 0, 1, 1, 1], [50, 0, 1, 1, 1]]
    for scene, message in [
        ({"layer": "albedo"}, b"no albedo layer"),
        ({"run": 1, "layer": "visibility", "lamps": two}, b"Choose a single one"),
    ]:
        status, content = ask(viewer, "/draw", FRONTAL | scene)
        assert status == 422 and message in content
    assert draw(viewer, run=1, layer="visibility").shape == (32, 32, 3)
    assert (draw(viewer, run=1, layer="albedo", lamps=two) == draw(viewer, run=1, layer="albedo")).all()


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


def test_it_answers_only_with_its_token(viewer, portrait_file):
    for wrong in ("", "token ", f"token {viewer.token[:-1]}", "token é"):
        for path, body in [
            ("/", None),
            ("/session", None),
            ("/draw", FRONTAL),
            ("/photos", b""),
            ("/maps", b""),
        ]:
            status, content = ask(viewer, path, body, Authorization=wrong)
            assert status == 403 and viewer.token.encode() not in content
    assert ask(viewer, f"/?{urlsplit(viewer.url).query}", Authorization="")[0] == 200
    with Viewer(Session([], 128)) as other:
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
        FRONTAL | {"lamps": []},
        FRONTAL | {"lamps": [[float("nan"), 0, 1, 1, 1]]},
        FRONTAL | {"box": [900, 900, 50, 50]},
        FRONTAL | {"map": {"id": 0, "rotation": 0, "exposure": 900}},
    ):
        assert ask(viewer, "/draw", scene)[0] == 422, scene
    assert draw(viewer).shape == (128, 128, 3)


def test_uploads_are_named_in_errors_and_leave_no_file(viewer, portrait_file, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    status, content = ask(viewer, "/photos?name=notes.jpg", b"not a picture")
    assert status == 422 and content.startswith(b"notes.jpg is not a readable image")
    status, content = ask(viewer, "/maps?name=square.png", portrait_file.read_bytes())
    assert status == 422 and content.startswith("square.png is 128×128".encode())
    status, content = ask(viewer, f"/photos?name={quote('../../é.png')}", portrait_file.read_bytes())
    assert status == 200 and json.loads(content)["has_face"]
    assert (draw(viewer, photo=1) == draw(viewer, photo=0)).all()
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
    assert session["photos"][0]["has_face"] and session["maps"] and "albedo" in session["runs"][0]["layers"]


def test_the_command_names_what_is_wrong(cli, trained, viewer, portrait_file, tmp_path, three_threads):
    for arguments, message in [
        ([tmp_path], "holds no run"),
        ([trained.path, "--photo", tmp_path / "gone.png"], "gone.png"),
        ([trained.path, "--photo", portrait_file, "--port", viewer.port], "Choose another --port"),
    ]:
        status, out, err = cli("view", *arguments, "--no-browser")
        assert (status, out) == (1, "") and message in err


def test_an_oracle_is_refused_by_name_and_left_out_of_a_folder(trained, tmp_path, capsys):
    model = {"encoder": {"type": "oracle"}, "renderer": {"type": "lambertian"}}
    oracle = without_weights(trained, tmp_path / "oracle", model)
    shutil.copytree(trained.path, tmp_path / "ours")
    with pytest.raises(RelightError, match="is an oracle"):
        open_runs([oracle], [])
    assert [run.path.name for run, _ in open_runs([tmp_path], [])] == ["ours"]
    assert "left out" in capsys.readouterr().err


class Page:
    """The page as a user handles it."""

    def __init__(self, page):
        self.page = page

    def picture(self):
        """The first run's picture, once it is exact."""
        self.page.wait_for_timeout(250)
        self.page.locator("figure[aria-busy=false]").first.wait_for()
        uri = self.page.locator("figure canvas").first.evaluate("canvas => canvas.toDataURL()")
        return pixels(base64.b64decode(uri.split(",")[1]))

    def drag(self, selector, start, end):
        """From and to offsets from the element's centre, in halves of its shorter side."""
        box = self.page.locator(selector).first.bounding_box()
        half, mouse = min(box["width"], box["height"]) / 2, self.page.mouse
        for (x, y), act in ((start, mouse.down), (end, mouse.up)):
            mouse.move(
                box["x"] + box["width"] / 2 + x * half, box["y"] + box["height"] / 2 + y * half, steps=2
            )
            act()

    def drop(self, name, content):
        script = """([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }"""
        self.page.evaluate(script, [name, list(content)])


def lean(picture):
    """Above 0 where the face's right half is the brighter one."""
    return np.log(picture[40:80, 68:84].mean() / picture[40:80, 44:60].mean())


def test_the_page_in_a_browser(viewer, tmp_path, monkeypatch):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    requests, errors = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        addresses = queue.Queue()
        monkeypatch.setattr("webbrowser.open", addresses.put)
        with open_in_browser(viewer.url):
            page.goto(addresses.get(timeout=60))
            page.wait_for_url(viewer.url)
        user, expect = Page(page), playwright.expect
        expect(page.locator("figure")).to_have_count(2)

        user.drag("#sphere", (0, 0), (-0.6, 0))  # the ball's radius is 0.72
        expect(page.locator("#angles")).to_have_text("azimuth −56°, elevation 0°")
        left = user.picture()
        user.drag("figure canvas", (0, 0), (0.6, 0))
        assert lean(left) < -0.1 < 0.1 < lean(user.picture())

        page.fill("#view-azimuth", "30")
        assert np.abs(user.picture() - draw(viewer, lamps=[[56.4, 0, 1, 1, 1]], view=[30, 0])).mean() < 1
        page.get_by_role("button", name="Reset").click()

        page.get_by_role("button", name="albedo").click()
        expect(page.locator(".note")).to_have_text(["This method has no albedo layer.", ""])
        page.keyboard.press("[")
        expect(page.locator("#layers [aria-pressed=true]")).to_have_text("normals")
        page.get_by_role("button", name="relit").click()

        envmap = torch.full((3, 16, 32), 0.01)
        envmap[:, 7:9, 26] = 50  # on the right
        write_image(tmp_path / "lamp.exr", envmap)
        page.set_input_files("#map-file", tmp_path / "lamp.exr")
        expect(page.locator("#angles")).to_have_text("lamp.exr")
        right = user.picture()
        user.drag("#sphere", (0.5, 0), (-0.5, 0))
        expect(page.locator("#rotation")).to_have_value("-120")
        assert lean(user.picture()) < -0.1 < 0.1 < lean(right)

        user.drop(f"{ODD}.png", b"not a picture")
        expect(page.get_by_role("alert")).to_contain_text(f"{ODD}.png is not a readable image")
        write_image(tmp_path / "wall.png", torch.full((3, 64, 64), 0.2))
        user.drop("wall.png", (tmp_path / "wall.png").read_bytes())
        expect(page.locator("#prompt")).to_be_visible()
        wall = user.picture()
        user.drag("figure canvas", (-0.4, -0.4), (0.4, 0.4))
        expect(page.locator("#prompt")).to_be_hidden()
        assert wall.shape == (64, 64, 3) and wall.std() == 0 and user.picture().std() > 5
    assert not errors
    assert all(url.startswith((f"http://127.0.0.1:{viewer.port}/", "data:", "file:")) for url in requests)
