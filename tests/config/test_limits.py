"""A number that would hang or crash a run is refused at once, with its limit."""

import dataclasses
import re

import pytest

import relightlab
from relightlab import RelightError
from relightlab.config.schema import Experiment
from relightlab.interfaces.component import schema
from relightlab.interfaces.settings.fields import fields_of
from relightlab.registry import Registry

#: Whole numbers that need no bound of their own.
UNBOUNDED = {
    # No work grows with them.
    *("seed", "pair_offsets", "log_every", "block_rows"),
    # They are cut to what there is.
    *("validations", "validation_pairs", "max_pairs", "envmap_sources"),
    # They are checked against the batch, the subjects or the rig.
    *("accumulate", "test_fold", "views", "lights"),
}


def unbounded(group):
    for name, hint, _, metadata in fields_of(group):
        if dataclasses.is_dataclass(hint):
            yield from unbounded(hint)
        elif re.search(r"\bint\b", str(hint)) and metadata.get("max") is None and name not in UNBOUNDED:
            yield f"{group.__module__}: {name}"


def test_every_count_of_the_core_and_the_shipped_plugins_has_a_limit():
    shipped = [schema(one.component) for one in Registry().all() if one.package.startswith("relightlab ")]
    assert [name for group in (Experiment, *shipped) for name in unbounded(group)] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("train.batch_size=10000000", "`train.batch_size` must be at most 16384"),
        ("train.steps=1e15", "`train.steps` must be at most"),
        ("data.subjects=1000000000", "`data.subjects` must be at most 10000,"),
        (
            "data.subjects=1000 data.sequences=20 data.views=null",
            "120,000 captures, and the limit is 100,000",
        ),
        ("model.encoder.widths=[100000]", "must be at most 2048"),
        ("model.encoder.widths=[]", "`widths` is empty"),
        ("model.encoder.lr=1e300", "`model.encoder.lr` must be at most"),
        ("optimizer.lr=1e300", "`optimizer.lr` must be at most"),
        ("optimizer.weight_decay=1e300", "`optimizer.weight_decay` must be at most"),
    ],
)
def test_a_number_past_its_limit_is_refused_before_a_folder_is_made(settings, message, cli, tmp_path):
    arguments = [*settings.split(), "eval.metrics.lpips=null", "--preset", "smoke", "--out", tmp_path / "run"]
    status, _, err = cli("run", "ours_dssim", *arguments)
    assert status == 1 and message in err and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("steps", "validations", "expected"), [(7, 3, [2, 4, 7]), (3, 10**9, [1, 2, 3]), (10**12, 10**12, [1, 2])]
)
def test_validations_are_evenly_spaced_however_many_there_are(steps, validations, expected, domes, tmp_path):
    seen = []

    class Listener:
        @relightlab.hookimpl
        def relightlab_evaluation(self, step):
            seen.append(step)
            if step == expected[-1]:
                raise RelightError("Enough.")

    settings = [*domes, f"train.steps={steps}", f"train.validations={validations}", "eval.metrics.lpips=null"]
    with pytest.raises(RelightError, match="Enough"):
        relightlab.run("direct", settings, preset="smoke", out=tmp_path, plugins=[Listener()])
    assert seen == expected
