"""The model card, a repository's README.md."""

from typing import Any

from relightlab.interfaces.settings.yaml_io import yaml_text
from relightlab.reporting.comparison import compare
from relightlab.reporting.text import templates
from relightlab.runs.configs import parts_in
from relightlab.runs.folder import Run

_PARTS = ("encoder ", "renderer ", "refiner ")


def model_card(run: Run, repository: str, earlier: dict[str, Any], license: str | None) -> str:
    """The card's text. It keeps the metadata of the repository's `earlier` card."""
    metadata = {"pipeline_tag": "image-to-image", "tags": ["relighting", "face"]} | earlier
    if license and license != earlier.get("license"):  # license_name and license_link were the former one's
        metadata = {key: value for key, value in metadata.items() if not key.startswith("license")}
        metadata["license"] = license
    config, record = run.config, run.record
    splits = [split for split in ("test", "val") if split in run.results]
    packages = {package for key, package in record["components"].items() if key.startswith(_PARTS)}
    return templates.get_template("model_card.md").render(
        metadata=yaml_text(metadata | {"library_name": "relightlab"}),
        repository=repository,
        config=config,
        record=record,
        parts=[f"{key} {name}" for key, name in parts_in(config["model"]).items()],
        steps=run.results["training"]["steps"],
        datasets=dict.fromkeys(one["data"] for one in record["seen"] if one["split"] == "train"),
        packages=sorted({f"relightlab {record['versions']['relightlab']}", *packages}),
        scores={split: compare(run, split=split).render("markdown") for split in splits},
        sampled=[split for split in splits if (run.path / f"samples_{split}.png").is_file()],
    )
