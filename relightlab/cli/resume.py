"""relightlab resume"""

import relightlab
from relightlab.cli.options import Plugins, RunFolder
from relightlab.cli.output import print_run


def command(run: RunFolder, plugins: Plugins = None) -> None:
    """Continue a run from its newest checkpoint."""
    print_run(relightlab.resume(run, plugins=plugins or ()))
