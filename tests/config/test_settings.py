from dataclasses import dataclass

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from relightlab import RelightError, setting
from relightlab.config.catalogue import setting_rows
from relightlab.config.loading import parse_overrides, read_yaml
from relightlab.config.merging import merge
from relightlab.config.stages import stage_trees
from relightlab.interfaces.settings.fields import fill
from relightlab.interfaces.settings.trees import flatten
from relightlab.interfaces.settings.yaml_io import parse_yaml, yaml_text

REFINERS = {"model": {"refiner": [{"type": "a"}, {"type": "b", "steps": 4, "lr": 0.5}]}}


@dataclass
class Config:
    weight: float | list[tuple[float, float]] = setting(1.0, "A weight.", min=0)
    steps: int = setting(4, "Sampling steps.", inference=True)


def test_an_inference_setting_is_shown_as_one():
    assert ["finished run" in row.meaning for row in setting_rows(Config)] == [False, True]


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


def test_how_scalars_are_read(tmp_path):
    text = "a: [1e3, 1.5e-3, 10, 010, 2020-01-01, yes, ~, None]\nb: &b {null: 1}\nc: {<<: *b, d: 2}"
    (tmp_path / "a.yaml").write_text(text)
    assert read_yaml(tmp_path / "a.yaml") == {
        "a": [1000.0, 0.0015, 10, "010", "2020-01-01", True, None, "None"],
        "b": {"null": 1},
        "c": {"null": 1, "d": 2},
    }
    assert parse_yaml("[1.50, yes, None, 'None']", "It", nulls=["None"]) == ["1.50", "yes", None, "None"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.text("019e.-+_:x~=<", max_size=5) | st.floats(allow_nan=False) | st.integers() | st.text(max_size=4)
)
def test_stored_settings_read_back_here_and_in_plain_yaml(value):
    text = yaml_text({"a": value})
    assert repr(parse_yaml(text, "It")) == repr(yaml.safe_load(text)) == repr({"a": value})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "aliases expand",
        ),
        ("a: &a [*a]", "nests deeper"),
        ("a: " + "[" * 17 + "x" + "]" * 17, "nests deeper"),
        ("a: !!set {b}", "not readable"),
        ("a: !!bool perhaps", "not readable"),
        ("a: {[b]: c}", "key that is not text"),
    ],
)
def test_yaml_past_the_limits_is_refused(text, message):
    with pytest.raises(RelightError, match=message):
        parse_yaml(text, "It")


def test_a_nested_group_starts_from_its_default_and_shares_nothing():
    @dataclass
    class Inner:
        widths: list[int] = setting([1])
        depth: int = 1

    @dataclass
    class Outer:
        inner: Inner = setting(Inner(widths=[5]))

    fill(Outer, {"inner": {}}, "").inner.widths.append(6)
    assert fill(Outer, {"inner": {"depth": "2"}}, "").inner == Inner([5], 2)
    with pytest.raises(RelightError, match=r"^`inner.depth` must be a whole number"):
        fill(Outer, {"inner": {"depth": True}}, "")


def test_another_optimizer_keeps_the_common_settings():
    base = {"optimizer": {"type": "mine", "lr": 0.1, "rho": 2}}
    assert merge(base, {"optimizer": {"type": "sgd"}}) == {"optimizer": {"type": "sgd", "lr": 0.1}}
