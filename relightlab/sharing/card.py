"""The model card, a repository's README.md."""

from collections.abc import Iterator
from typing import Any

from relightlab.interfaces.settings.yaml_io import yaml_text
from relightlab.reporting.comparison import compare
from relightlab.reporting.comparison.formats import markdown_text
from relightlab.runs.configs import parts_in
from relightlab.runs.folder import Run

_PARTS = ("encoder ", "renderer ", "refiner ")


def model_card(run: Run, repository: str, earlier: dict[str, Any], license: str | None) -> str:
    """The metadata of the `earlier` card stay. What comes from the run is escaped, and is in no code block."""
    metadata = {"pipeline_tag": "image-to-image", "tags": ["relighting", "face"]} | earlier
    if license and license != earlier.get("license"):  # license_name and license_link were the former one's
        metadata = {key: value for key, value in metadata.items() if not key.startswith("license")}
        metadata["license"] = license
    blocks = [
        f"---\n{yaml_text(metadata | {'library_name': 'relightlab'})}---",
        f"# {markdown_text(repository)}",
        "A face-relighting model that was trained with relightlab.",
        "\n".join(f"- {markdown_text(fact)}" for fact in _facts(run)),
        "## Use",
        *_usage(run, f"hf://{repository}"),
    ]
    for split in (split for split in ("test", "val") if split in run.results):
        blocks += [f"## Scores on {split}", compare(run, split=split).render("markdown").rstrip()]
        if (run.path / f"samples_{split}.png").is_file():
            blocks.append(f"![From the top: input, truth, result and error](samples_{split}.png)")
    return "\n\n".join(blocks) + "\n"


def _facts(run: Run) -> Iterator[str]:
    config, record, training = run.config, run.record, run.results["training"]
    parts = ", ".join(f"{key} {name}" for key, name in parts_in(config["model"]).items())
    yield f"Experiment: {config['name']}, with the preset {config['preset']} and the seed {record['seed']}."
    yield f"Model: {parts}; {record['parameters']:,} parameters, at {record['size']} px."
    data = dict.fromkeys(one["data"] for one in record["seen"] if one["split"] == "train")
    yield f"Training: {training['steps']:,} steps on {', '.join(data)}. config.yaml has every setting."
    packages = {f"relightlab {record['versions']['relightlab']}"}
    packages |= {package for key, package in record["components"].items() if key.startswith(_PARTS)}
    yield f"Its code is not in this repository. It comes from {', '.join(sorted(packages))}."


def _usage(run: Run, name: str) -> Iterator[str]:
    if run.record["oracle"]:
        yield "It is an oracle: it reads the truth, so it can be scored but cannot relight a photo."
    else:
        yield f"```sh\nrelightlab relight {name} photo.jpg --light 60,20 -o relit.jpg\n```"
    yield f'```python\nmodel = relightlab.load("{name}")\n```'
    yield "Its scores hold for faces like those of its data, and say little about other photos."
