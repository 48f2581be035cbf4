"""relightlab relight"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from relightlab.cli.options import Device, Plugins, parse_numbers, split_overrides
from relightlab.errors import RelightError
from relightlab.utils.pretrained import DEFAULT_RUN, DEFAULT_VIEW_RUN, is_named
from relightlab.utils.shell import command_line

_LIGHT = "AZ,EL[,INTENSITY[,COLOUR]]"
_BOX = "LEFT,TOP,WIDTH,HEIGHT"


def command(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[RUN] PHOTO [KEY=VALUE]...",
            help=f"A run, by default {DEFAULT_RUN}, or {DEFAULT_VIEW_RUN} with --view; a photo, a video or a folder "
            "of them; inference settings, such as photo.upsampler.type=none.",
        ),
    ],
    out: Annotated[Path, Option("--out", "-o", help="The result: an image, .mp4 or .gif, or a folder.")],
    lights: Annotated[
        list[str] | None,
        Option(
            "--light",
            metavar=_LIGHT,
            help="A directional light; repeatable. 60,20 is to the image's right and above.",
        ),
    ] = None,
    envmap: Annotated[
        Path | None,
        Option(metavar="FILE", help="An environment map (HDRI): a latitude-longitude .hdr or .exr."),
    ] = None,
    rotation: Annotated[float, Option(help="Degrees added to the map's azimuths.")] = 0.0,
    exposure: Annotated[
        float | None,
        Option(
            help="Stops added to the new light. With it a map starts from its file's own values, and "
            "without it the map is as bright as one light."
        ),
    ] = None,
    lamps: Annotated[
        int | None, Option(min=1, help="The most lights that stand for the environment map; 64 by default.")
    ] = None,
    reference: Annotated[bool, Option("--reference", help="One light for each of 64×32 pixels.")] = False,
    like: Annotated[Path | None, Option(metavar="FILE", help="Copy the light of another portrait.")] = None,
    even: Annotated[bool, Option("--even", help="Shadowless light from all round.")] = False,
    strength: Annotated[float, Option(help="From 0, the photo, to 1, the new light.")] = 1.0,
    auto_correct: Annotated[
        bool, Option("--auto-correct", help="Also correct the photo's white balance and exposure.")
    ] = False,
    orbit: Annotated[bool, Option("--orbit", help="A light that circles the face.")] = False,
    spiral: Annotated[bool, Option("--spiral", help="A light that spirals from top to bottom.")] = False,
    turn: Annotated[bool, Option("--turn", help="Turn the map once round.")] = False,
    frames: Annotated[int | None, Option(help="Frames of that motion: 75, or 1024 for the spiral.")] = None,
    fps: Annotated[float, Option(help="Frames a second of an animated photo.")] = 25,
    harmonics: Annotated[
        bool, Option("--harmonics", help="Project the light to second-order harmonics first.")
    ] = False,
    view: Annotated[
        str | None, Option(metavar="AZ,EL", help="A new viewpoint, where the method has one.")
    ] = None,
    box: Annotated[
        list[str] | None,
        Option(metavar=_BOX, help="A face's bounding box, from forehead to chin, in pixels; repeatable."),
    ] = None,
    face: Annotated[
        int | None, Option(metavar="N", help="Relight only this face, counted from 1 and from the left.")
    ] = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="An alpha matte that is white on the people.")
    ] = None,
    background: Annotated[
        Literal["auto", "relight", "keep", "black"],
        Option(
            help="Outside the mask. auto keeps it if you give a mask or pick a face, and otherwise relights it."
        ),
    ] = "auto",
    backdrop: Annotated[
        str | None, Option(metavar="FILE|envmap", help="Put an image, or the map, behind the people.")
    ] = None,
    source: Annotated[str | None, Option(metavar="AZ,EL[,INTENSITY]", help="The photo's own light.")] = None,
    no_flash: Annotated[
        Path | None, Option("--no-flash", metavar="FILE", help="The same shot without flash, to subtract.")
    ] = None,
    encoding: Annotated[
        Literal["auto", "linear", "srgb"], Option(help="auto goes by the tags; untagged integers are sRGB.")
    ] = "auto",
    format: Annotated[
        str | None, Option(help="The format of a folder's results, such as png or mp4.")
    ] = None,
    layers: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the face crop's layers here.")
    ] = None,
    layer_format: Annotated[Literal["exr", "png"], Option(help="Their format.")] = "exr",
    keep_location: Annotated[
        bool, Option("--keep-location", help="Also keep the GPS position in the EXIF data.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Also replace files that are not earlier results of the same photo.")
    ] = False,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Relight a photo, a video or a folder."""
    paths, overrides = split_overrides(arguments)
    if len(paths) not in (1, 2) or (len(paths) == 2 and paths[0].is_file()):
        raise RelightError("Give one photo, after the run if you name one. For several, give their folder.")
    *runs, photo = paths
    if is_named(photo) or (photo / "run.json").is_file():
        example = command_line("relightlab", "relight", photo, "PHOTO")
        raise RelightError(f"{photo} is a run. Give a photo after it: {example}")
    if orbit + spiral + turn > 1:
        raise RelightError("Choose one of --orbit, --spiral and --turn.")
    if (reference or lamps) and (envmap is None or (reference and lamps)):
        raise RelightError("Give one of --reference and --lamps, with --envmap FILE.")
    angles = parse_numbers(view, "--view", "AZ,EL")
    boxes = [parse_numbers(one, "--box", _BOX) or [] for one in box or ()]
    from relightlab.imaging.envmaps import DEFAULT_LAMPS
    from relightlab.photos.command.api import relight

    written = relight(
        runs[0] if runs else DEFAULT_VIEW_RUN if view else DEFAULT_RUN,
        photo,
        out,
        lights=lights or (),
        envmap=envmap,
        rotation=rotation,
        exposure=exposure,
        lamps=None if reference else lamps or DEFAULT_LAMPS,
        like=like,
        even=even,
        strength=strength,
        auto_correct=auto_correct,
        motion="orbit" if orbit else "spiral" if spiral else "turn" if turn else None,
        frames=frames,
        fps=fps,
        harmonics=harmonics,
        view=angles,
        box=boxes or None,
        face=face,
        mask=mask,
        background=background,
        backdrop=backdrop,
        source=source,
        no_flash=no_flash,
        encoding=encoding,
        format=format,
        layers=layers,
        layer_format=layer_format,
        keep_location=keep_location,
        force=force,
        device=device,
        overrides=overrides,
        plugins=plugins or (),
    )
    print(*written, sep="\n")
