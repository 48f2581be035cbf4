"""relightlab resume"""

import relightlab
from relightlab.cli.options import Plugins, RunFolder
from relightlab.cli.output import leads, print_run


def command(run: RunFolder, plugins: Plugins = None) -> None:
    """Continue a run from its newest checkpoint."""
    finished = relightlab.resume(run, plugins=plugins or ())
    if leads():
        print_run(finished)
