"""The manual's generated files. `nox -s reference` writes them, and a test fails while they are stale."""

import json

from relightlab.config.catalogue import installed
from relightlab.config.json_schema import experiment_schema
from relightlab.registry import Registry
from tools.reference.api import api_page
from tools.reference.citations import citation_file, citing_page, method_pages
from tools.reference.commands import commands_page
from tools.reference.markdown import page
from tools.reference.settings import components_page, settings_page


def generated_files() -> dict[str, str]:
    """Each file's text by its path from docs/. They cover the shipped components only."""
    listings = [one for one in installed(Registry().all(), None) if one.package.startswith("relightlab ")]
    shipped = [one.component for one in listings if one.component]
    return {
        **method_pages(listings),
        "../CITATION.cff": citation_file(listings),
        "reference/citing.md": page(citing_page(listings)),
        "reference/api.md": page(api_page()),
        "reference/commands.md": page(commands_page()),
        "reference/components.md": page(components_page(shipped)),
        "reference/settings.md": page(settings_page()),
        "experiment.schema.json": json.dumps(experiment_schema(shipped), indent=1) + "\n",
    }
