"""The search of the learning rate: short trials of each row, which are scored on validation alone."""

import math
from collections.abc import Sequence
from dataclasses import replace

from relightlab.errors import RelightError
from relightlab.registry import Registry
from relightlab.runs.folder import Run
from relightlab.sweeps.budget import trained_stages
from relightlab.sweeps.file import Search
from relightlab.sweeps.jobs import Job
from relightlab.sweeps.plan import PlannedRun


def trials(planned: Sequence[PlannedRun], search: Search, registry: Registry) -> list[tuple[str, Job]]:
    """Each trial with its row's name. All take the first fold, and the row's first seed."""
    parents = {folder for run in planned for folder in run.parents}
    rows: dict[str, list[Job]] = {}
    for run in planned:
        job, settings = run.job, run.settings
        if settings.name in rows or job.has_rate:
            continue
        if not (run.folder in parents or trained_stages(settings, registry)):
            continue
        fixed = ["eval.splits=[val]", *["eval.metrics.lpips=null"] * (settings.train.select != "lpips")]
        if fold := settings.data.config.test_fold:
            fixed += [f"data.test_fold=[1,{fold[1]}]", "seed=0"]
        short = replace(job, overrides=[*job.overrides, *fixed], length=search.length)
        rows[settings.name] = [
            replace(short, point=job.point | {"lr factor": f"{factor:g}"}, rate=factor)
            for factor in search.factors
        ]
    return [(name, trial) for name, own in rows.items() for trial in own]


def best_rate(runs: dict[float, Run]) -> tuple[float, str]:
    """The factor whose trial is best in the metric that selects the weights, and a sentence on all of them."""
    found = {rate: (run.config["train"]["select"], run.results["val"]) for rate, run in runs.items()}
    scores = {rate: val[metric] for rate, (metric, val) in found.items() if math.isfinite(val[metric])}
    if not scores:
        raise RelightError("It diverged at every learning rate of the search. Give it a lower optimizer.lr.")
    metric, val = found[next(iter(scores))]
    sign = -1 if val["protocol"]["metrics"][metric]["higher_is_better"] else 1
    best = min(scores, key=lambda rate: (sign * scores[rate], abs(math.log(rate))))
    listed = ", ".join(f"{score:.4f} at ×{rate:g}" for rate, score in scores.items())
    return best, f"its learning rate is taken ×{best:g}, since the validation {metric} is {listed}"
