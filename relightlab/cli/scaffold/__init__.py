"""Writes a new plugin: an installable package with one component, its experiment and its test."""

import re
from importlib import metadata
from importlib.util import find_spec
from keyword import iskeyword
from pathlib import Path
from string import Template

from relightlab.config.loading import installed_experiments
from relightlab.errors import RelightError, suggest
from relightlab.registry import KINDS, PHOTO_KINDS, Registry

_TEMPLATES = Path(__file__).with_name("templates")
_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_LONGEST_NAME = 40
#: Where the experiment, which extends the physics-guided model, puts a component of each kind.
_PLACES = {
    "encoder": 'model:\n  encoder: {type: "$name"}',
    "renderer": 'model:\n  renderer: {type: "$name", wrap: 0.2}',
    "refiner": 'model:\n  refiner: {type: "$name"}\nlosses:\n  visibility: null  # this refiner gives none',
    "loss": 'losses:\n  image: {type: "$name", epsilon: 0.01}',
    "dataset": 'data: {type: "$name"}',
    "augmentation": 'data:\n  augment:\n    extra:\n      - {type: "$name", chance: 0.5}',
    "optimizer": 'optimizer: {type: "$name", lr: 0.001}',
    **{kind: f'photo:\n  {kind}: {{type: "$name"}}' for kind in PHOTO_KINDS},
}


def write_plugin(title: str, kind: str, folder: Path) -> str:
    """Write the package into the new or empty `folder`. Returns the name of its component and experiment."""
    name = title.lower().replace("-", "_").removeprefix("relightlab_")
    if kind not in KINDS:
        raise RelightError(f"There is no kind `{kind}`. {suggest(kind, KINDS)}")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise RelightError(
            f"`{title}` cannot name a plugin. Use up to {_LONGEST_NAME} letters and digits, starting with a "
            "letter, with _ or - between words, such as soft_shadow. --out chooses the folder."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RelightError(f"{folder} already exists and is left as it is. Choose another name, or --out.")
    _refuse_taken(name, kind)
    package = f"relightlab_{name}"
    words = {
        "name": name,
        "kind": kind,
        "package": package,
        "distribution": package.replace("_", "-"),
        "Class": _class_name(name, kind),
        "version": metadata.version("relightlab"),
        "place": Template(_PLACES[kind]).substitute(name=name),
    }
    files = {
        "pyproject.toml": "pyproject.toml",
        f"{package}/__init__.py": f"{kind}.py",
        f"{package}/experiments/{name}.yaml": "experiment.yaml",
        f"test_{name}.py": "test.py",
    }
    for path, source in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(Template(_template(source)).substitute(words), encoding="utf-8")
    return name


def _template(file: str) -> str:
    return (_TEMPLATES / f"{file}.txt").read_text(encoding="utf-8")


def _class_name(name: str, kind: str) -> str:
    """In CamelCase, with its kind added if the word already means something in the file."""
    word = name.title().replace("_", "")
    taken = iskeyword(word) or word in re.findall(r"\w+", _template(f"{kind}.py"))
    return word + kind.title() if taken else word


def _refuse_taken(name: str, kind: str) -> None:
    """Once installed, such a plugin would clash with what is there."""
    if entry := Registry().entries[kind].get(name):
        raise RelightError(f"{entry.package} already has the {kind} `{name}`. Choose another name.")
    for path, package in installed_experiments().items():
        if path.stem == name:
            raise RelightError(f"{package} already has the experiment `{name}`. Choose another name.")
    if find_spec(f"relightlab_{name}"):
        raise RelightError(f"The module relightlab_{name} is already installed. Choose another name.")
