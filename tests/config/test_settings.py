from dataclasses import dataclass

import pytest

from relightlab import RelightError, setting
from relightlab.config.catalogue import fields_of
from relightlab.config.loading import merge, parse_overrides, read_yaml
from relightlab.config.stages import stage_trees
from relightlab.settings.fields import fill
from relightlab.settings.trees import flatten

REFINERS = {"model": {"refiner": [{"type": "a"}, {"type": "b", "steps": 4, "lr": 0.5}]}}


@dataclass
class Config:
    weight: float | list[tuple[float, float]] = setting(1.0, "A weight.", min=0)
    steps: int = setting(4, "Sampling steps.", inference=True)


def test_an_inference_setting_is_shown_as_one():
    assert ["finished run" in row.meaning for row in fields_of(Config)] == [False, True]


def test_a_number_or_a_schedule(tmp_path):
    (tmp_path / "a.yaml").write_text("weight: [[0, 0], [0.3, 1e-2]]")
    for values in (read_yaml(tmp_path / "a.yaml"), parse_overrides(["weight=[[0,0],[0.3,1e-2]]"])):
        assert fill(Config, values, "loss").weight == [(0.0, 0.0), (0.3, 0.01)]
    assert fill(Config, {"weight": "2"}, "loss").weight == 2.0


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("-1", "`loss.weight` must be at least 0"),
        ("much", "`loss.weight` must be a finite number"),
        ("[[0,0],[1,-1]]", r"`loss.weight\[1\]\[1\]` must be at least 0"),
        ("[[0,0,1]]", r"`loss.weight\[0\]` must be a list of 2"),
        ("[0,1]", r"`loss.weight\[0\]` must be a list"),
    ],
)
def test_a_bad_schedule_is_named(value, message):
    with pytest.raises(RelightError, match=message):
        fill(Config, parse_overrides([f"weight={value}"]), "loss")


def test_a_list_changes_by_index():
    def refiners(*overrides):
        return merge(REFINERS, parse_overrides(overrides))["model"]["refiner"]

    assert refiners("model.refiner.1.steps=8") == [{"type": "a"}, {"type": "b", "steps": "8", "lr": 0.5}]
    assert refiners("model.refiner.1.type=c")[1] == {"type": "c", "lr": 0.5}
    assert refiners("model.refiner.type=c") == {"type": "c"}
    assert flatten(REFINERS)["model.refiner.1.steps"] == 4
    for key in ("2.steps", "steps", "-1.steps"):
        with pytest.raises(RelightError, match=r"`model.refiner` is a list of 2"):
            refiners(f"model.refiner.{key}=8")


def test_an_override_by_index_skips_the_stages_without_that_item():
    file = {"stages": [{"name": "first"}, {"name": "second", **REFINERS}]}
    trees = stage_trees([file], [parse_overrides(["model.refiner.1.steps=8"])])
    assert trees["first"] == {} and trees["second"]["model"]["refiner"][1]["steps"] == "8"


def test_a_source_with_a_new_type_keeps_the_common_settings():
    base = {"train": {"sources": {"wild": {"data": {"type": "a", "size": 48, "subjects": 9}}}}}
    merged = merge(base, parse_overrides(["train.sources.wild.data.type=b"]))
    assert merged["train"]["sources"]["wild"]["data"] == {"type": "b", "size": 48}
