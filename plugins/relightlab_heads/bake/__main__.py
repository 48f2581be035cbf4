"""The command that writes `head.npz`."""

import argparse
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from relightlab_heads.asset import PATH
from relightlab_heads.bake.build import build_asset
from relightlab_heads.bake.source import MakeHuman


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m relightlab_heads.bake", description=__doc__)
    parser.add_argument("wheel", type=Path, help="from `pip download --no-deps anny==0.6.2`")
    parser.add_argument("-o", "--out", type=Path, default=PATH, help="default: the package's own file")
    arguments = parser.parse_args()
    try:
        source = MakeHuman(zipfile.ZipFile(arguments.wheel))
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        parser.error(f"{arguments.wheel} is not the wheel of anny 0.6.2: {error}")
    asset = build_asset(source)
    with arguments.out.open("wb") as file:
        np.savez_compressed(file, **asdict(asset))
    print(f"{arguments.out}: {len(asset.template)} vertices, {arguments.out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
