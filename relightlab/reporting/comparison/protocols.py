"""Whether runs were scored alike. Only then may they stand in one table."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

from relightlab.data.fingerprints import same_data
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.revisions import Code, same_code
from relightlab.interfaces.settings.trees import first_differences, flatten
from relightlab.runs.folder import Run
from relightlab.utils.redaction import REMOVED

Protocol = dict[str, Any]

_SPLITS = ("test", "val")
#: What differs between the folds of one protocol.
_OF_A_FOLD = ("fold", "subjects", "fingerprint", "aliases", "pairs")


def shared_split(runs: Sequence[Run], wanted: str | None) -> str:
    """`wanted`, or else test if every run was scored on it, or else val."""
    if wanted is not None and wanted not in _SPLITS:
        raise RelightError(f"Runs hold no scores for a split `{wanted}`. {suggest(wanted, _SPLITS)}")
    lacking = {
        split: [run for run in runs if split not in run.results]
        for split in ([wanted] if wanted else _SPLITS)
    }
    for split, without in lacking.items():
        if not without:
            return split
    causes = ", and ".join(f"{without[0].path} has no {split} scores" for split, without in lacking.items())
    raise RelightError(f"{causes}. Compare runs that share a split: `eval.splits` sets what a run scores.")


def shared_protocol(scored: Sequence[tuple[Run, dict[str, Any]]]) -> Protocol:
    """The protocol of these runs' scores, with every metric that any of them took. Folds are pooled."""
    distinct: list[tuple[Run, Protocol]] = []
    for run, protocol in ((run, scores["protocol"]) for run, scores in scored):
        if any(protocol == known for _, known in distinct):
            continue
        for other, known in distinct:
            if difference := _difference(known, protocol):
                raise RelightError(
                    f"{other.path} and {run.path} were scored by different protocols, so they cannot be ranked "
                    f"({difference}). Score one like the other with `relightlab eval RUN KEY=VALUE --out FOLDER`."
                )
        distinct.append((run, protocol))
    protocols = [protocol for _, protocol in distinct]
    metrics = {name: metric for protocol in protocols for name, metric in protocol.get("metrics", {}).items()}
    name = next((protocol["name"] for protocol in protocols if "name" in protocol), None)
    shared = protocols[0] | {"metrics": metrics} | ({"name": name} if name else {})
    if not shared.pop("fold", None):
        return shared
    folds = [
        one for _, one in sorted({fold_of(protocol): protocol for protocol in reversed(protocols)}.items())
    ]
    return shared | {
        "folds": [one["fold"] for one in folds],
        "subjects": list(dict.fromkeys(subject for one in folds for subject in one["subjects"])),
        "pairs": sum(one.get("pairs", 0) for one in folds),
    }


def fold_of(protocol: Protocol) -> int:
    """Counted from 1. Scores that are of no fold have 0."""
    return protocol["fold"][0] if protocol.get("fold") else 0


def metric_code(metric: dict[str, Any]) -> Code:
    return metric.get("code", {"revision": 1})


def group_by_protocol(runs: Sequence[Run]) -> list[tuple[str, list[Run]]]:
    """Sets of runs that can be compared, each with its split. Runs without scores are in none."""
    sets: list[tuple[Protocol, list[Run]]] = []
    for run in runs:
        results = run.results
        for own in [results[split]["protocol"] for split in _SPLITS if split in results][:1]:
            for shared, members in sets:
                if not _difference(shared, own):
                    shared["metrics"] |= own["metrics"]
                    members.append(run)
                    break
            else:
                sets.append((own, [run]))
    return [(protocol["split"], members) for protocol, members in sets]


def _difference(first: Protocol, second: Protocol) -> str:
    """A metric or a name that only one has is no difference. Other data or subjects explain the fingerprint."""
    first, second = (
        {"metrics": {}, "name": other.get("name")} | own for own, other in permutations((first, second))
    )
    ours, theirs = first.get("fold"), second.get("fold")
    if ours and theirs and ours != theirs and ours[1] == theirs[1]:
        twice = sorted(set(first["subjects"]) & set(second["subjects"]))
        if twice and first["split"] == "test":
            return f"folds {ours[0]} and {theirs[0]} both test {twice[0]}"
        second |= {key: first.get(key) for key in _OF_A_FOLD if key in first}
    if same_data(first, second):  # a pushed run has other names for the same subjects
        second = second | {"subjects": first["subjects"]}
    both = [name for name in first["metrics"] if name in second["metrics"]]
    explained = (first["data"], first["subjects"]) != (second["data"], second["subjects"])
    is_same = explained or same_data(first, second)
    changed = [
        name for name in both if not same_code(*(metric_code(p["metrics"][name]) for p in (first, second)))
    ]

    def compared(protocol: Protocol) -> Protocol:
        kept = {key: value for key, value in protocol.items() if key not in ("fingerprint", "aliases")}
        content = {} if is_same else {"fingerprint of the data": _content(protocol)}
        metrics = {
            name: protocol["metrics"][name] | ({} if name in changed else {"code": None}) for name in both
        }
        return flatten(kept | content | {"metrics": metrics})

    # A run that was shared no longer says which path or secret a metric had.
    pair = compared(first), compared(second)
    unknown = {key: None for one in pair for key, value in one.items() if REMOVED in str(value)}
    return first_differences(*(one | unknown for one in pair))


def _content(protocol: Protocol) -> str:
    file = protocol.get("aliases", {}).get("file")
    return protocol["fingerprint"] + (f" (code {file})" if file else "")
