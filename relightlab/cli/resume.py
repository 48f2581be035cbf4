"""relightlab resume"""

import relightlab
from relightlab.cli.options import Overrides, Plugins, RunFolder
from relightlab.cli.output import is_main, print_run


def command(run: RunFolder, overrides: Overrides = None, plugins: Plugins = None) -> None:
    """Continue a run from its newest checkpoint. Settings may say where files have moved, as data.root=DIR."""
    finished = relightlab.resume(run, overrides or (), plugins=plugins or ())
    if is_main():
        print_run(finished)
