"""Whether runs were scored alike. Only then may they stand in one table."""

from collections.abc import Sequence
from typing import Any

from relightlab.config.differences import first_differences
from relightlab.errors import RelightError, suggest
from relightlab.training.folder import Run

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
    first_with: dict[str, int] = {}
    for index, protocol in enumerate(protocols):
        for other in sorted({0, *(first_with.setdefault(name, index) for name in protocol["metrics"])}):
            if difference := _difference(protocols[other], protocol):
                raise RelightError(
                    f"{runs[other].path} and {runs[index].path} were scored by different protocols, so they "
                    f"cannot be ranked ({difference}). Compare runs with the same data.* and eval.* settings."
                )
    return protocols[0] | {"metrics": {name: protocols[i]["metrics"][name] for name, i in first_with.items()}}


def by_protocol(runs: Sequence[Run]) -> list[tuple[str, list[Run]]]:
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
    both = [name for name in first["metrics"] if name in second["metrics"]]
    explained = (first["data"], first["subjects"]) != (second["data"], second["subjects"])

    def compared(protocol: Protocol) -> Protocol:
        kept = {key: value for key, value in protocol.items() if key not in ("metrics", "fingerprint")}
        content = {} if explained else {"fingerprint of the data": protocol["fingerprint"]}
        return kept | content | {"metrics": {name: protocol["metrics"][name] for name in both}}

    return first_differences(compared(first), compared(second))
