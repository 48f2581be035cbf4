"""The manual's generated files. `nox -s reference` writes them, and a test fails while they are stale."""

import json

from relightlab.config.json_schema import experiment_schema
from relightlab.registry import Registry
from tools.reference.api import api_page
from tools.reference.commands import commands_page
from tools.reference.markdown import page
from tools.reference.settings import components_page, settings_page


def generated_files() -> dict[str, str]:
    """Each file's text by its name. They cover the shipped components only."""
    shipped = [entry.component for entry in Registry().all() if entry.package.startswith("relightlab ")]
    return {
        "api.md": page(api_page()),
        "commands.md": page(commands_page()),
        "components.md": page(components_page(shipped)),
        "settings.md": page(settings_page()),
        "experiment.schema.json": json.dumps(experiment_schema(shipped), indent=1) + "\n",
    }
