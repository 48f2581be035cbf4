"""Pictures a second in Chromium while dragging: `python tests/benchmarks/viewer.py [RUN] [--photo FILE]`."""

import math
import shutil
import subprocess
import sys
import time

from photos import arguments_with_run
from playwright.sync_api import sync_playwright

SECONDS = 5
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
COUNT_PICTURES = """
  window.pictures = 0;
  const draw = ImageBitmapRenderingContext.prototype.transferFromImageBitmap;
  ImageBitmapRenderingContext.prototype.transferFromImageBitmap = function (picture) {
    window.pictures++;
    draw.call(this, picture);
  };
"""


def rest(page):
    """The seconds until the picture is sharp."""
    start = time.perf_counter()
    page.locator("figure[aria-busy=false]").wait_for(timeout=120_000)
    return time.perf_counter() - start


def rate_of_drag(page):
    """The pointer circles on the sphere."""
    rest(page)
    box = page.locator("#sphere").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x + 60, y)
    page.mouse.down()
    before, start = page.evaluate("pictures"), time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        page.mouse.move(x + 60 * math.cos(3 * elapsed), y + 60 * math.sin(3 * elapsed))
    rate = (page.evaluate("pictures") - before) / elapsed
    page.mouse.up()
    return rate


def main():
    arguments = arguments_with_run(__doc__, photo={"help": "By default the viewer's own, of 512 px."})
    command = [sys.executable, "-m", "relightlab", "view", arguments.run, "--no-browser"]
    command += ["--photo", arguments.photo] if arguments.photo else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            url = server.stdout.readline().strip()
            page = driver.chromium.launch(
                executable_path=shutil.which("chromium"), args=QUIET_BROWSER
            ).new_page()
            page.add_init_script(COUNT_PICTURES)
            page.goto(url)
            page.wait_for_timeout(5000)  # Chromium goes on starting for a while
            print(
                f"Dragging a lamp: {rate_of_drag(page):.1f} pictures a second, sharp {rest(page):.1f} s later"
            )
            before, start = page.evaluate("pictures"), time.perf_counter()
            page.get_by_role("button", name="Map", exact=True).click()
            while page.evaluate("pictures") == before:
                page.wait_for_timeout(20)
            print(f"The first picture under a map: {time.perf_counter() - start:.1f} s")
            print(
                f"Turning a map: {rate_of_drag(page):.1f} pictures a second, sharp {rest(page):.1f} s later"
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
