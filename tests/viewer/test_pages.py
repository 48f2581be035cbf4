"""The viewer, a report and a comparison in Chromium, on a desktop and on a phone. Nothing waits for the clock."""

import base64
import io
import queue
import shutil
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image
from test_compare import QUIET_BROWSER
from viewer_support import encoded, face, pixels, serving

import relightlab
from relightlab.imaging.images import write_image
from relightlab.physics.skies import builtin_maps
from relightlab.viewer.browser import open_in_browser
from relightlab.viewer.session import Session

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

ODD = "<b>&é"
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True}
WALL = encoded(Image.new("RGB", (96, 96), "grey"))
#: Each visible text with its contrast by WCAG 2, from the computed styles.
CONTRASTS = """() => {
    const rgba = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
    const over = ([r, g, b, alpha], under) => [r, g, b].map((value, at) => alpha * value + (1 - alpha) * under[at]);
    const paper = (element) => rgba(getComputedStyle(element).backgroundColor);
    const behind = (element) => (element ? over(paper(element), behind(element.parentElement)) : [255, 255, 255]);
    const opacity = (element) => (element ? getComputedStyle(element).opacity * opacity(element.parentElement) : 1);
    const linear = (value) => (value <= 10.31 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    const shown = [...document.querySelectorAll("body *:not(title)")].filter((one) => one.checkVisibility());
    return shown.filter(hasText).map((element) => {
        const ink = rgba(getComputedStyle(element)[element instanceof SVGElement ? "fill" : "color"]);
        ink[3] *= opacity(element);
        const ratio = luminance(over(ink, behind(element))) / luminance(behind(element));
        return [element.textContent, Math.max(ratio, 1 / ratio)];
    });
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture(scope="module")
def session(runs):
    return Session(runs, 256)


@pytest.fixture(scope="module")
def viewer(session):
    with serving(session) as server:
        yield server


@pytest.fixture
def visit(browser, viewer, session, portrait_file):
    """A new visitor of the viewer, which holds one photo and one map."""
    for name, shelf in session.shelves.by_name.items():
        for entry in list(shelf.entries.values()):
            viewer.worker.submit(session.remove, name, entry["id"]).result()
    session.shelves.add_photo(portrait_file, "face.png")
    session.shelves.add_map(builtin_maps()["sunset"], "sunset")
    requests, errors = [], []

    def start(screen, address=viewer.url):
        page = browser.new_context(**screen).new_page()
        page.set_default_timeout(60_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        user = User(page)
        user.picture()
        return user

    yield start
    for context in browser.contexts:
        context.close()
    assert not errors
    own = (f"http://127.0.0.1:{viewer.port}/", "blob:", "data:", "file:")
    assert all(url.startswith(own) for url in requests)


class User:
    """The page as a user handles it. Places are offsets from an element's centre, in halves of its shorter side."""

    def __init__(self, page):
        self.page = page

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    def picture(self):
        """The first run's picture, once it is sharp."""
        self.page.locator("figure:first-child[aria-busy=false]").wait_for()
        uri = self.page.locator("figure canvas").first.evaluate("canvas => canvas.toDataURL()")
        return pixels(base64.b64decode(uri.split(",")[1]))

    def open(self, name, content, use="photo"):
        self.page.set_input_files(f"[data-open={use}]", {"name": name, "mimeType": "", "buffer": content})
        expect(self.page.locator("#notice.busy")).to_have_count(0)

    def save(self):
        with self.page.expect_download() as download:
            self.button("Save").click()
        return download.value.suggested_filename, download.value.path().read_bytes()

    def path(self, selector, start, end, steps):
        box = self.page.locator(selector).first.bounding_box()
        centre = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
        return (centre + np.linspace(start, end, steps) * min(box["width"], box["height"]) / 2).tolist()

    def drag(self, selector, start, end):
        mouse = self.page.mouse
        for place, act in zip(self.path(selector, start, end, 2), (mouse.down, mouse.up), strict=True):
            mouse.move(*place, steps=2)
            act()

    def swipe(self, selector, start, end):
        """With a finger, which comes to rest before it lets go, so that the page does not coast."""
        places = self.path(selector, start, end, 6)
        screen = self.page.context.new_cdp_session(self.page)
        events = [
            ("touchStart", places[:1]),
            *(("touchMove", [place]) for place in places[1:]),
            ("touchEnd", []),
        ]
        for second, (kind, fingers) in enumerate(events):
            points = [{"x": x, "y": y} for x, y in fingers]
            screen.send(
                "Input.dispatchTouchEvent",
                {"type": kind, "touchPoints": points, "timestamp": time.time() + second},
            )

    def tab_to(self, target):
        for _ in range(80):
            if target.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {target}")

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)


def lean(picture):
    """Above 0 where the face's right half is the brighter one."""
    return np.log(picture[40:80, 68:84].mean() / picture[40:80, 44:60].mean())


def faint_texts(page):
    contrasts = page.evaluate(CONTRASTS)
    assert len(contrasts) > 20
    return [(text, ratio) for text, ratio in contrasts if not ratio >= 4.5]


def is_on_top(locator):
    """Whether all of it is in the window, with nothing over its middle."""
    return locator.evaluate("""element => {
        const { left, right, top, bottom } = element.getBoundingClientRect();
        const isInside = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
        return isInside && element.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));
    }""")


def test_the_mouse_moves_lamps_maps_and_the_camera(visit, viewer, tmp_path, monkeypatch):
    addresses = queue.Queue()
    monkeypatch.setattr("webbrowser.open", addresses.put)
    with open_in_browser(viewer.url):
        user = visit(DESKTOP, addresses.get(timeout=60))
    page = user.page
    expect(page.locator("figcaption b")).to_have_text(["dome", "ours_dssim"])
    user.drag("#sphere", (0, 0), (-0.6, 0))  # the ball's radius is 0.72
    expect(page.locator("#angles")).to_have_text("azimuth −56°, elevation 0°")
    left = user.picture()
    user.drag(".frame", (0, 0), (0.8, 0))
    right = user.picture()
    assert lean(left) < -0.1 < 0.1 < lean(right)

    page.fill("#view-azimuth", "30")
    assert np.abs(user.picture() - right).mean() > 5
    user.button("Reset").click()
    assert (user.picture() == right).all()

    user.button("albedo").click()
    expect(page.locator(".note")).to_have_text(["This method has no albedo layer.", ""])
    expect(user.button("Save")).to_be_disabled()
    user.keys("[")
    expect(page.locator("figcaption span").first).to_have_text("shown 16 times as bright")
    user.button("relit").click()

    envmap = torch.full((3, 16, 32), 0.01)
    envmap[:, 7:9, 26] = 50  # on the right
    write_image(tmp_path / "lamp.hdr", envmap)
    user.open("lamp.hdr", (tmp_path / "lamp.hdr").read_bytes(), use="photo")
    expect(page.get_by_role("alert")).to_contain_text("lamp.hdr is an environment map")
    expect(page.locator("#photos button")).to_have_count(1)
    right = user.picture()
    user.drag("#sphere", (0.5, 0), (-0.5, 0))
    expect(page.locator("#rotation")).to_have_value("-120")
    assert lean(user.picture()) < -0.1 < 0.1 < lean(right)


def test_save_gives_what_is_chosen_at_full_size_while_a_render_is_on_its_way(visit):
    user, wide = visit(DESKTOP), Image.new("RGB", (750, 250), "grey")
    wide.paste(face(250), (250, 0))
    user.open(f"{ODD} wide.jpg", encoded(wide, "JPEG"))
    shown = user.picture()
    user.button("normals").click()
    user.picture()
    user.page.route("**/draw", lambda route: None)
    user.button("relit").click()
    user.page.fill("#intensity", "0.1")
    name, content = user.save()
    expect(user.page.locator("figure").first).to_have_attribute("aria-busy", "true")
    assert name == "_b_&é wide-dome-relit.jpg" and Image.open(io.BytesIO(content)).size == (750, 250)
    assert shown.shape[1] == 256 and 0.2 < pixels(content).mean() / shown.mean() < 0.5  # a tenth, in sRGB


def test_a_slow_picture_gives_way_to_the_next_one(visit, monkeypatch):
    user, draw, begun, outcomes = visit(DESKTOP), Session.draw, threading.Event(), queue.Queue()

    def stall(session, scene, is_unwanted):
        if scene.layer == "normals" and not begun.is_set():
            begun.set()
            outcomes.put(any(is_unwanted() or time.sleep(0.01) for _ in range(6000)))
        return draw(session, scene, is_unwanted)

    monkeypatch.setattr(Session, "draw", stall)
    user.button("normals").click()
    assert begun.wait(60)
    user.button("original").click()
    assert (user.picture() == np.asarray(face())).all() and outcomes.get(timeout=60)
    expect(user.page.locator(".note")).to_have_text(["", ""])


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_no_text_moves_the_picture_and_all_of_it_can_be_read(visit, screen):
    user = visit(screen)
    page, frame = user.page, user.page.locator(".frame").first
    place = frame.bounding_box()

    def check(message):
        assert frame.bounding_box() == place and is_on_top(frame) and is_on_top(message)
        assert not faint_texts(page)

    page.locator("#view-elevation").scroll_into_view_if_needed()
    user.open(f"{ODD}{'long ' * 30}.png", b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text(f"{ODD}long long")
    check(page.locator("#notice"))
    user.button("Dismiss").click()
    user.open("wall.png", WALL)
    expect(page.get_by_role("status").filter(has_text="No face was found in wall.png")).to_be_visible()
    check(page.locator("#prompt"))
    user.picture()
    page.route("**/draw", lambda route: None)
    user.button("face.png").click()
    user.button("normals").click()
    expect(page.locator("figcaption span").first).to_have_text("Rendering…")
    for mode in ("Map", "Even", "Like a photo"):
        user.button(mode).click()
        check(user.button(mode))
    assert not page.locator("button").evaluate_all(
        "all => all.some(one => one.scrollWidth > one.clientWidth)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"]


def test_a_finger_scrolls_without_moving_the_lamp_and_can_move_it_too(visit):
    user = visit(PHONE)
    page, angles = user.page, user.page.locator("#angles")
    for selector in (".frame", "#sphere"):
        before = page.evaluate("scrollY")
        user.swipe(selector, (-0.4, 0.3), (-0.35, -0.5))
        page.wait_for_function("before => scrollY > before", arg=before)
        expect(angles).to_have_text("azimuth 35°, elevation 20°")
    user.swipe("#handles > *", (0, 0), (0, 4.5))
    expect(angles).to_contain_text("elevation −2")
    user.swipe(".frame", (0, 0), (-0.9, 0))
    assert lean(user.picture()) < -0.1
    page.touchscreen.tap(*user.path("#sphere", (0.6, 0), (0.6, 0), 1)[0])
    expect(angles).to_contain_text("azimuth 5")

    user.open("wall.png", WALL)
    user.swipe(".frame", (-0.4, -0.5), (0.3, 0.5))
    expect(page.locator("#prompt")).to_be_hidden()
    assert user.picture().std() > 5


def test_the_keyboard_alone_marks_a_face_and_chooses_lamps(visit):
    user = visit(DESKTOP)
    page = user.page
    user.open("wall.png", WALL)
    assert user.picture().std() == 0
    user.tab_to(user.button("Mark a face"))
    user.keys("Enter")
    expect(user.button("Cancel")).to_be_visible()
    user.keys("Escape")
    expect(page.locator("#prompt")).to_contain_text("No face was found")
    with page.expect_request("**/draw") as drawn:
        user.keys("Enter", *["ArrowLeft"] * 5, "+", "Enter")
    assert drawn.value.post_data_json["faces"] == [[15, 31, 35, 35]]  # from a third of 96 px, in the middle
    assert user.picture().std() > 5

    user.tab_to(user.button("Add light"))
    user.keys("Enter", "Enter")
    user.tab_to(user.button("Light 2"))
    user.keys("Space")
    expect(page.locator("#angles")).to_have_text("azimuth −60°, elevation 0°")
    user.tab_to(page.locator("#sphere"))
    user.keys("1", "ArrowRight", "ArrowDown")
    expect(page.locator("#angles")).to_have_text("azimuth 40°, elevation 15°")


def test_a_new_lamp_never_hides_another(visit):
    user = visit(DESKTOP)
    user.drag("#sphere", (0, 0), (-0.62, 0))  # where the second one usually goes
    for name in ("Add light", "Add light", "Light 2", "Remove this light", "Add light", "Add light"):
        user.button(name).click()
        assert all(is_on_top(handle) for handle in user.page.locator("#handles > *").all())
    expect(user.page.locator("#handles > *")).to_have_count(4)


def test_a_group_is_relit_whole_or_by_face_and_a_reload_keeps_every_choice(visit):
    user, pair = visit(DESKTOP), Image.new("RGB", (256, 128))
    for left in (0, 128):
        pair.paste(face(), (left, 0))
    user.open("pair.png", encoded(pair))
    user.page.fill("#intensity", "0.1")

    def dimmed():
        return [half[40:80, 44:84].mean() < 90 for half in np.hsplit(user.picture(), 2)]

    assert dimmed() == [True, True]
    user.button("Face 2").click()
    assert dimmed() == [False, True]
    user.button("Remove this face").click()
    user.button("Mark a face").click()
    user.drag(".frame", (0.3, -0.25), (0.7, 0.15))
    user.button("Face 1").click()
    assert dimmed() == [True, False]

    user.button("Add light").click()
    user.open("wall.png", WALL, use="backdrop")
    user.page.fill("#strength", "70")
    user.button("Face 2").click()
    before, controls = user.picture(), user.page.locator("aside").aria_snapshot()
    user.page.reload()
    assert (user.picture() == before).all() and user.page.locator("aside").aria_snapshot() == controls


def test_a_portraits_light_is_copied_and_what_is_removed_stays_removed(visit):
    user, shade = visit(DESKTOP), np.clip(np.linspace(-2.5, 3.5, 128), 0.1, 1)[:, None]
    page, sides = user.page, []
    user.button("Like a photo").click()
    expect(page.locator("#prompt")).to_contain_text("Choose the portrait")
    user.open("wall.png", WALL, use="reference")
    expect(page.locator("#prompt")).to_contain_text("No face was found in wall.png, so its light")
    lit = Image.fromarray((np.asarray(face()) * shade).astype("uint8"))
    for picture in (lit, lit.transpose(Image.Transpose.FLIP_LEFT_RIGHT)):
        user.open("side.png", encoded(picture), use="reference")
        sides.append(lean(user.picture()))
    user.button("Even").click()
    assert sides[0] > lean(user.picture()) > sides[1]

    user.button("Map").click()
    with page.expect_response("**/maps/*"):
        user.button("Remove this map").click()
    expect(page.locator("#prompt")).to_contain_text("Open an environment map")
    for _ in range(4):
        with page.expect_response("**/photos/*"):
            user.button("Remove this photo").click()
    page.reload()
    expect(page.locator("#prompt")).to_contain_text("Open a photo")
    expect(page.locator(".shelf button")).to_have_count(0)
    page.evaluate(
        """(bytes) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        list(WALL),
    )
    expect(user.button("dropped.png")).to_have_attribute("aria-pressed", "true")


def test_a_double_click_or_a_held_key_removes_one_thing(visit):
    user = visit(DESKTOP)
    for name in ("a.png", "b.png", "c.png"):
        user.open(name, WALL)
    user.button("Remove this photo").dblclick()
    assert user.page.locator("#photos button").count() == 3
    for _ in range(2):
        user.page.keyboard.down("Enter")
    user.page.keyboard.up("Enter")
    assert user.page.locator("#photos button").count() == 2
    for _ in range(2):
        user.button("Add light").click()
    user.button("Remove this light").dblclick()
    assert user.page.locator("#lamps button").count() == 2


def test_a_phone_shows_whole_names_and_a_lamp_takes_exposure_and_auto_correct(visit, session, monkeypatch):
    contents = session.contents()
    for run, name in zip(
        contents["runs"], ("pretrained_portrait", "pretrained_field [2026-01-01]"), strict=True
    ):
        run.update(name=name, can_correct=True)
    monkeypatch.setattr(session, "contents", lambda: Session.contents(session) | {"runs": contents["runs"]})
    user = visit(PHONE)
    for name in user.page.locator("figcaption b").all():
        assert is_on_top(name) and name.evaluate("name => name.scrollWidth <= name.clientWidth")
    user.page.fill("#exposure", "-2")
    user.picture()
    with user.page.expect_request(lambda request: 'auto_correct":true' in (request.post_data or "")) as drawn:
        user.page.get_by_label("Correct white balance and exposure").check()
    assert drawn.value.post_data_json["light"]["lamps"][0][2:] == pytest.approx([0.25] * 3)


def test_after_a_failed_request_the_advice_keeps_the_photos(visit):
    user = visit(DESKTOP)
    page, advice = user.page, "did not answer. Try again, or reload this page."
    user.open("wall.png", WALL)
    page.route("**/save", lambda route: route.abort())
    page.route("**/session", lambda route: route.abort(), times=1)
    user.button("face.png").click()
    user.button("Save").click()
    expect(page.locator("#notice.error")).to_be_visible()
    assert advice in page.get_by_role("alert").inner_text()
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text(advice)
    page.reload()
    expect(page.locator("#photos button")).to_have_count(2)


@pytest.mark.parametrize("width", [1920, 390])
def test_reports_begin_with_the_outcome_and_can_be_read_in_light_and_dark(browser, trained, width):
    with browser.new_context(viewport={"width": width, "height": 900}, offline=True) as context:
        page = context.new_page()
        for html in (relightlab.compare([trained]).render("html"), trained.report.read_text("utf-8")):
            page.set_content(html)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            rights = page.locator("img").evaluate_all(
                "all => all.map(one => one.getBoundingClientRect().right)"
            )
            assert max(rights) <= width
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                assert not faint_texts(page)
        pictures = page.locator(".pair").first.locator("img").all()
        assert [one.get_attribute("alt") for one in pictures[:5]] == [
            "input",
            "result",
            "truth",
            "error",
            "albedo",
        ]
        assert len({one.bounding_box()["y"] for one in pictures[:4]}) == 1
