import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relightlab import RelightError
from relightlab.config.experiment import check_experiment, load_experiment
from relightlab.interfaces.settings.fields import plain
from relightlab.registry import Registry

REGISTRY = Registry()


def load(*overrides, file="ours_dssim", preset=None):
    return load_experiment(file, overrides, REGISTRY, preset)


@pytest.fixture
def written(tmp_path):
    def write(text, name="mine.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def test_files_then_preset_then_overrides(written):
    written("extends: ours_dssim.yaml\nseed: 3\ntrain: {steps: 50, batch_size: 5}", "parent.yaml")
    file = written("extends: parent.yaml\nseed: 4\npresets: {smoke: {train: {batch_size: 3}}}")
    quick, smoke = load(file=file), load("seed=5", file=file, preset="smoke")
    assert (quick.name, quick.seed, quick.train.steps, quick.train.batch_size) == ("mine", 4, 50, 5)
    assert (smoke.seed, smoke.train.steps, smoke.train.batch_size) == (5, 4, 3)
    assert smoke.model.encoder.config.widths != quick.model.encoder.config.widths


@pytest.mark.parametrize(
    "override",
    [
        "model={refiner: null}",
        "model={refiner: ~}",
        "model={refiner: }",
        "model.refiner=None",
        "model={'refiner': None}",
    ],
)
def test_null_is_null_at_any_depth_and_as_a_wandb_agent_writes_it(override):
    assert load().model.refiner is not None and load(override).model.refiner is None


def test_null_in_quotes_or_as_a_key_is_text():
    experiment = load("wandb={group: 'null', entity: none}", "name='None'", "losses={null: {type: l1}}")
    assert (experiment.wandb.group, experiment.wandb.entity, experiment.name) == ("null", "none", "None")
    assert "null" in experiment.losses and load("wandb.group=None").wandb.group is None


def test_the_paper_presets_have_the_patchgan():
    assert "gan" not in load().losses
    assert load(preset="paper").losses["gan"].config.width == 64
    highres = load(preset="highres")
    assert "gan" in highres.losses and highres.data.config.crop_size == (512, 768)


def test_a_new_type_drops_the_old_types_settings(written):
    file = written(
        "extends: ours_dssim.yaml\nmodel: {encoder: {widths: [4], lr: 0.5}}\ndata: {size: 48, subjects: 9}"
    )
    experiment = load(
        "data.root=x", "model.encoder.type=timm", "data.type=yale_b", "losses.albedo.type=l1", file=file
    )
    assert experiment.model.encoder.config.lr == 0.5
    assert (experiment.data.config.size, experiment.data.config.root.name) == (48, "x")
    assert experiment.losses["albedo"].config.layer == "albedo"


def test_values_take_their_settings_type():
    experiment = load(
        "train.steps=1e3", "name=010", "model.source_light=False", "data.val=[04,010]", "losses.albedo=null"
    )
    assert (experiment.train.steps, experiment.name, experiment.model.source_light) == (1000, "010", False)
    assert experiment.data.config.val == ["04", "010"]
    assert "albedo" not in experiment.losses


def test_resolved_settings_check_to_themselves():
    tree = plain(load(file="sfsnet_pretrained", preset="paper"))
    assert plain(check_experiment(tree, REGISTRY)) == tree


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=5", "`train.stpes`. Did you mean `steps`"),
        ("trian.steps=5", "Did you mean `train`"),
        ("Seed=5", "Did you mean `seed`"),
        ("data.augment.wrap=0", "Did you mean `warp`"),
        ("model.encoder.width=3", "Did you mean `widths`"),
        ("model.encoder.type=gruoped_unet", "Did you mean `grouped_unet`"),
        ("losses.albdeo.weight=1", "Did you mean `albedo`"),
        ("vars.los=l1", "Did you mean `loss`"),
        ("optimizer.type=adam_w", "Did you mean `adamw`"),
        ("model.encoder=timm", "model.encoder.type=timm"),
        ("train.steps=many", "`train.steps` must be a whole number"),
        ("train.steps=1.5", "whole number"),
        ("train.batch_size=0", "at least 1"),
        ("optimizer.lr=nan", "finite number"),
        ("optimizer.betas=[0.9]", "list of 2"),
        ("model.encoder.widths={a: 1}", "must be a list"),
        ("model.source_light=2", "true or false"),
        ("train=5", "group of settings"),
        ("train.steps", "key=value"),
        ("data.val=[a", "brackets"),
        ("name=${oc.env:HOME}", "environment variable"),
        ("name=${name}", "cannot be resolved"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(RelightError, match=message):
        load(override)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: mine.yaml", "cycle: .*mine.yaml → .*mine.yaml"),
        ("extends: other.yaml", "cycle: .*mine.yaml → .*other.yaml → .*mine.yaml"),
        ("extends: ours_dsim.yaml", "Did you mean `ours_dssim.yaml`"),
        ("extends: {a: b}", "one file name or a list"),
        ("- a\n- b", "not a list"),
        ("seed: 1\n\ttrain: 2", r"mine.yaml is not readable YAML.*line 2"),
        ("seed: 1\nseed: 2", "line 2 repeats `seed`"),
        ("name: 10", "put it in quotes"),
        ("presets: {smok: {}}", "Did you mean `smoke`"),
        ("name: !!python/object/apply:os.getcwd []", "not readable YAML"),
        pytest.param("a: " + "[" * 5000, "nests deeper", id="deep"),
        pytest.param("#" * 300_000, "larger than the limit", id="large"),
    ],
)
def test_a_bad_file_is_named(written, text, message):
    written("extends: mine.yaml", "other.yaml")
    with pytest.raises(RelightError, match=message):
        load(file=written(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(written, encoding):
    file = written("extends: ours_dssim.yaml\r\n\r\nname: Größe\r\n", encoding=encoding)
    assert load(file=file).name == "Größe"


def test_a_local_file_wins_and_may_extend_its_shipped_namesake(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(file="experiments/ours_dssim.yaml").seed == 0
    written("extends: ours_dssim.yaml\nseed: 7", "ours_dssim.yaml")
    assert load(file="ours_dssim.yaml").seed == 7
    with pytest.raises(RelightError, match="no experiment file"):
        load(file="elsewhere/ours_dssim.yaml")


KEYS = (
    "seed name preset vars data data.type data.val data.augment model model.encoder model.encoder.type losses"
)
KEYS += " losses.image losses.image.type train train.data train.data.type eval eval.metrics eval.splits optimizer.betas"
VALUES = [
    "null",
    "[]",
    "{}",
    "[[1]]",
    "{type: []}",
    "{type: l1}",
    "1e999",
    "-1",
    "",
    "${seed}",
    "${",
    "???",
    "yale_b",
    "²",
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(KEYS.split()), st.sampled_from(VALUES) | st.text(max_size=5)), max_size=3
    )
)
def test_any_overrides_give_settings_or_our_own_error(pairs):
    with contextlib.suppress(RelightError):
        assert isinstance(load(*(f"{key}={value}" for key, value in pairs)).train.steps, int)
