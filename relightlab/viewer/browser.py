"""Opening the viewer's page in the user's browser."""

import tempfile
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread


@contextmanager
def open_in_browser(url: str) -> Iterator[None]:
    """Open it through a private file, as Jupyter does: every user can read a browser's command line."""
    with tempfile.TemporaryDirectory(prefix="relightlab-") as folder:
        page = Path(folder, "open.html")
        page.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">', encoding="utf-8"
        )
        # In a thread, since a terminal's browser returns only when it is closed.
        Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
