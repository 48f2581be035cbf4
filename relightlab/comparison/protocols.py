"""Whether runs were scored alike. Only then may they stand in one table."""

from collections.abc import Sequence
from typing import Any

from relightlab.data.fingerprints import same_data
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.revisions import Code, same_code
from relightlab.runs.folder import Run
from relightlab.settings.trees import first_differences

Protocol = dict[str, Any]

_SPLITS = ("test", "val")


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


def shared_protocol(runs: Sequence[Run], split: str) -> Protocol:
    """The runs' protocol, with every metric that any of them took."""
    protocols = [run.results[split]["protocol"] for run in runs]
    distinct: dict[int, Protocol] = {}
    for index, protocol in enumerate(protocols):
        for other, known in distinct.items():
            if difference := _difference(known, protocol):
                raise RelightError(
                    f"{runs[other].path} and {runs[index].path} were scored by different protocols, so they "
                    f"cannot be ranked ({difference}). Score one like the other with `relightlab eval RUN "
                    "KEY=VALUE --out FOLDER`."
                )
        if protocol not in distinct.values():
            distinct[index] = protocol
    metrics = {name: metric for protocol in protocols for name, metric in protocol["metrics"].items()}
    return protocols[0] | {"metrics": metrics}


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
    """A metric that only one took is no difference. Other data or subjects explain the fingerprint."""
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
        return kept | content | {"metrics": metrics}

    return first_differences(compared(first), compared(second))


def _content(protocol: Protocol) -> str:
    file = protocol.get("aliases", {}).get("file")
    return protocol["fingerprint"] + (f" (code {file})" if file else "")
