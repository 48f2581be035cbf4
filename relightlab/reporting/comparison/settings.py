"""The settings in which rows differ, kept short: a component's own count only among rows that have it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

from relightlab.interfaces.settings.trees import as_text
from relightlab.reporting.comparison.rows import Row
from relightlab.runs.configs import ancestor_paths, parts_in
from relightlab.runs.provenance import deciding_settings
from relightlab.utils.files import digest

_PARTS = ("encoder", "renderer", "refiner")
#: Labels, and `vars`, whose effect shows in the settings that use them.
_HIDDEN = ("name", "method", "vars")
_TRAINING = ("losses", "optimizer", "train")
_SUMMARIES = ("model", "losses", "train.data")

#: The key, what marks the rows among which it is compared, the value, and the value as shown.
_Setting = tuple[str, str, str, str]


def differing_settings(rows: Sequence[Row]) -> list[list[str]]:
    """For each row, as key=value, those of its settings that another row has otherwise."""
    codes = (one for row in rows for one in row.runs[0].record.get("code", {}).items())
    by_file = {key for key, code in codes if "hash" not in code}
    described = [list(_describe(row, by_file)) for row in rows]
    seen = defaultdict(set)
    for settings in described:
        for key, scope, value, _ in settings:
            seen[key, scope].add(value)
    return [[f"{key}={shown}" for key, shown in _varying(settings, seen).items()] for settings in described]


def common_settings(differing: Sequence[list[str]]) -> list[str]:
    """Those that at least three rows and over half of them have, which are said once. The method never is."""
    uses = Counter(setting for settings in differing for setting in settings)
    return [
        setting
        for setting, count in uses.items()
        if count >= 3 and 2 * count > len(differing) and setting.partition("=")[0] not in _SUMMARIES
    ]


def _varying(settings: list[_Setting], seen: dict[tuple[str, str], set[str]]) -> dict[str, str]:
    return {key: shown for key, scope, _, shown in settings if len(seen[key, scope]) > 1 and shown}


def _describe(row: Row, by_file: set[str]) -> Iterator[_Setting]:
    """`by_file` are the components that some run knows by their file alone."""
    flat = {key: as_text(value) for key, value in deciding_settings(row.config).items()}
    record, paths = row.runs[0].record, ancestor_paths(row.config)
    if stages := row.config.get("stages"):  # in full they would fill the table
        flat["stages"] = f"{'+'.join(stage['name'] for stage in stages)}@{digest(flat['stages'])[:6]}"
    for key, code in record.get("code", {}).items():
        known = code["file"] if key in by_file and "file" in code else code.get("hash", "")[:8]
        shown = f"r{code['revision']}" if "revision" in code else known
        yield f"code({key.replace(' ', '.')})", "", shown, shown
    for key, ancestor in record.get("ancestors", {}).items():
        origin = ancestor.get("recipe") or ancestor["weights"]
        flat[key.partition(" ")[0]] = f"{PureWindowsPath(paths.get(key, '')).name}@{origin[:6]}"
    if "model" in row.config:
        model = "+".join(parts_in(row.config["model"]).values())
        yield "model", "", model, model
    losses = {name: loss["type"] for name, loss in row.config.get("losses", {}).items()}
    if row.steps:
        counts = Counter(losses.values())
        short = "+".join(kind if count == 1 else f"{kind}×{count}" for kind, count in counts.items())
        yield "losses", "", short, short
        yield "losses", short, as_text(sorted(losses.items())), f"{short} on {','.join(losses)}"
        own_data = flat.get("train.data.type") or "+".join(row.config["train"].get("sources", ()))
        yield "train.data", "", own_data, own_data
    for key, value in flat.items():
        names = key.split(".")
        if names[0] in _HIDDEN or (
            not row.steps and (names[0] in _TRAINING or names[:2] == ["data", "augment"])
        ):
            continue
        if names[0] == "losses":
            yield key, as_text(sorted(losses.items())), value, value
        elif (names[0] == "model" and names[1] in _PARTS) or names[:2] in (
            ["train", "data"],
            ["train", "sources"],
        ):
            if len(names) > 2:
                owners = (".".join(names[:end]) for end in range(len(names) - 1, 1, -1))
                yield (
                    key,
                    next((flat[f"{one}.type"] for one in owners if f"{one}.type" in flat), ""),
                    value,
                    value,
                )
        else:
            yield key, "", value, value
