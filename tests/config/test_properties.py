"""Any input gives a result or the library's own error. test_config and test_light_tables hold more of these."""

import math
from contextlib import suppress

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from relightlab import RelightError, physics
from relightlab.config.experiment import check_experiment, load_experiment, stages_of
from relightlab.imaging.envmaps import envmap_lighting
from relightlab.interfaces.settings.fields import plain
from relightlab.photos.command.lights import parse_light, through_harmonics
from relightlab.registry import Registry

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
REGISTRY = Registry()
SECTIONS = ["stages", "model", "losses", "train", "data", "eval", "presets", "vars"]
KEYS = ["name", "type", "encoder", "steps", "augment", "size", "image", "extends", "metrics", "frozen"]
WORDS = st.sampled_from([*SECTIONS, *KEYS, "l1", "quick", "ours_l1", "${vars.loss}", "${train}"])
LEAVES = WORDS | st.none() | st.booleans() | st.integers(-1, 3) | st.floats()
TREES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@seeded
@given(st.sampled_from(SECTIONS), TREES)
def test_any_experiment_file(tmp_path_factory, key, tree):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(yaml.safe_dump({"extends": "ours_dssim", key: tree}))
    with suppress(RelightError):
        experiment = load_experiment(path, [], REGISTRY)
        assert list(stages_of(experiment, REGISTRY).values())[-1] is experiment
        assert str(plain(check_experiment(plain(experiment), REGISTRY))) == str(plain(experiment))


ANGLES = st.tuples(st.floats(-360, 360), st.floats(-90, 90) | st.sampled_from([-90.0, 90.0]))
WEIGHTS = st.tuples(*[st.floats(0, 1000) | st.just(0.0)] * 3)


@seeded
@given(st.lists(st.tuples(ANGLES, WEIGHTS), min_size=1, max_size=4))
def test_any_lamps_keep_their_energy_in_every_form(lamps):
    directions = torch.stack([physics.direction(*angles) for angles, _ in lamps])[None]
    lighting = physics.Lighting(directions, torch.tensor([[weights for _, weights in lamps]]))
    energy = pytest.approx(lighting.weights.sum(1)[0].tolist(), rel=1e-2, abs=1e-4)
    envmap, harmonics = physics.lighting_to_envmap(lighting), physics.lighting_to_harmonics(lighting)
    assert envmap.min() >= 0 and physics.envmap_to_lighting(envmap).weights.sum(1)[0].tolist() == energy
    assert physics.harmonics_to_lighting(harmonics).weights.sum(1)[0].tolist() == energy
    assert envmap_lighting(envmap[0], lamps=3).weights.sum(1)[0].tolist() == energy
    assert through_harmonics(lighting).weights.isfinite().all()
    assert torch.allclose(physics.direction(*physics.angles(directions)), directions, atol=1e-5)


PIXELS = st.lists(st.floats(width=32), min_size=1, max_size=4)


@seeded
@given(st.integers(0, 5), st.integers(0, 9), PIXELS, st.floats(), st.floats())
def test_any_map_rotation_and_exposure(height, width, values, rotation, exposure):
    envmap = torch.tensor(values).repeat(3 * height * width)[: 3 * height * width].view(3, height, width)
    for options in ((), (rotation, exposure)):
        with suppress(RelightError):
            lighting = envmap_lighting(envmap, *options, lamps=4)
            assert lighting.weights.min() >= 0 and lighting.weights.isfinite().all()
            assert torch.allclose(lighting.directions.norm(dim=-1), torch.ones(1), atol=1e-4)


@seeded
@given(
    st.lists(
        st.floats(-100, 100).map(str) | st.floats().map(str) | st.text("0#af(,)rgb", max_size=7), max_size=5
    )
)
def test_any_typed_light(fields):
    with suppress(RelightError):
        lighting = parse_light(",".join(fields))
        assert math.isclose(lighting.directions.norm(), 1, abs_tol=1e-5) and lighting.weights.min() >= 0
