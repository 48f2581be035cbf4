"""relightlab view"""

from contextlib import nullcontext, suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from relightlab.cli.options import Device, Plugins, split_overrides
from relightlab.utils.pretrained import DEFAULT_RUN


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN_OR_DIR]... [KEY=VALUE]...",
            help=f"Runs, or folders of runs, by default {DEFAULT_RUN}; and their inference settings, such as "
            "photo.upsampler.type=none.",
        ),
    ] = None,
    photo: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A photo to start with; repeatable.")
    ] = None,
    envmap: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An environment map to offer; repeatable.")
    ] = None,
    size: Annotated[
        int, typer.Option(min=64, max=4096, help="The longest side on the page. Save gives the full size.")
    ] = 1024,
    device: Device = "auto",
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    plugin: Plugins = None,
) -> None:
    """Drag the light over a photo, live, with several runs side by side."""
    import torch

    from relightlab.console import say
    from relightlab.imaging.envmaps import read_envmap
    from relightlab.physics.skies import builtin_maps
    from relightlab.utils.hardware import torch_threads
    from relightlab.viewer.browser import open_in_browser
    from relightlab.viewer.runs import open_runs
    from relightlab.viewer.server import Viewer
    from relightlab.viewer.session import Session

    runs, overrides = split_overrides(arguments or [])
    session = Session(open_runs(runs or [DEFAULT_RUN], plugin or (), overrides), size, device)
    # NASA's portrait of Eileen Collins, which is in the public domain.
    for path in photo or [Path(str(files("relightlab.viewer") / "astronaut.jpg"))]:
        session.shelves.add_photo(path, path.name)
    for path in envmap or ():
        session.shelves.add_map(read_envmap(path), path.name)
    for name, painted in builtin_maps().items():
        session.shelves.add_map(painted, name)
    # The browser needs a core, and torch's threads would all wait for the one that had lost its own.
    with (
        Viewer(session, port) as viewer,
        torch_threads(torch.get_num_threads() - 1),
        suppress(KeyboardInterrupt),
    ):
        print(viewer.url, flush=True)
        say("The viewer is running at that address. Press Ctrl+C to stop it.")
        with open_in_browser(viewer.url) if browser else nullcontext():
            viewer.serve_forever()
