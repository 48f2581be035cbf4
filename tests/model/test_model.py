import pytest
import timm
import torch

import relightlab
from relightlab import Encoder, Lighting, RelightError, Renderer, hookimpl
from relightlab.config.experiment import load_experiment
from relightlab.model import Model
from relightlab.physics import direction, harmonic_shading
from relightlab.registry import Registry
from relightlab.training import run


class Peeking(Encoder):
    name = "peeking"
    needs = ("source_image", "target_light")


class Lying(Renderer):
    name = "lying"
    needs = ("albedo",)
    gives = {"image": 3}

    def forward(self, layers):
        return {"image": layers["albedo"][:, :1]}


class Smooth(Renderer):
    name = "smooth"
    needs = ("albedo", "normals", "target_harmonics")
    gives = {"image": 3}

    def forward(self, layers):
        return {"image": layers["albedo"] * harmonic_shading(layers["normals"], layers["target_harmonics"])}


class Plugin:
    @hookimpl
    def relightlab_components(self):
        return [Peeking, Lying, Smooth]


def assemble(*overrides, file="ours_dssim", preset="smoke"):
    experiment = load_experiment(file, overrides, Registry([Plugin()]), preset)
    torch.manual_seed(0)
    return Model(experiment.model, experiment.data.config.size).eval()


def photos(*size):
    return torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.encoder=null"], "renderer lambertian needs `albedo`, which nothing before it gives"),
        (["model.renderer.type=pix2pix"], "refiner residual_visibility needs `shading`"),
        (["model.encoder.type=peeking"], "encoder peeking needs `target_light`"),
        (["model.renderer=null", "model.refiner=null"], "Nothing in the model gives `image`"),
        (["model.encoder.type=timm", "model.encoder.backbone=resnt18"], "Did you mean `resnet18`"),
    ],
)
def test_assembly_names_what_is_missing(overrides, message):
    with pytest.raises(RelightError, match=message):
        assemble(*overrides)


def test_a_part_must_give_what_it_declares():
    with pytest.raises(RelightError, match=r"lying declares `image` as \(B, 3, H, W\)"):
        assemble("model.renderer.type=lying", "model.refiner=null").relight(photos(32, 32), direction(0, 0))


@pytest.mark.parametrize("size", [(32, 32), (37, 51), (1, 2)])
def test_the_layers_obey_the_papers_equations_at_any_size(trained, size):
    light = torch.stack([direction(40, 10), 0.5 * direction(-20, 0)])
    layers = relightlab.load(trained).decompose(photos(*size), light, light.flip(0))
    assert layers["image"].shape == (2, 3, *size)
    assert torch.allclose(layers["normals"].norm(dim=1), torch.ones(2, *size), atol=1e-5)
    cosine = torch.einsum("bchw,bc->bhw", layers["normals"], light).clamp(min=0)[:, None]
    expected = (layers["albedo"] * cosine + layers["residual"]) * layers["visibility"]
    assert torch.allclose(layers["image"], expected.clamp(min=0), atol=1e-5)


def test_albedo_and_normals_share_no_weight():
    encoder = assemble().encoder
    layers = encoder({"source_image": photos(32, 32), "source_light": torch.ones(2, 3)})
    weights = list(encoder.parameters())
    albedo, normals = (
        torch.autograd.grad(layers[n].sum(), weights, retain_graph=True) for n in ("albedo", "normals")
    )
    assert any(g.any() for g in albedo) and any(g.any() for g in normals)
    assert not any(((a != 0) & (n != 0)).any() for a, n in zip(albedo, normals, strict=True))


@pytest.mark.parametrize("file", ["ours_dssim", "pix2pix_dssim", "sfsnet_retrained", "mean_face"])
def test_the_target_image_and_guidance_cannot_change_a_prediction(domes, file):
    registry = Registry()
    (stage,), _, _ = run.assemble(load_experiment(file, domes, registry, "smoke"), registry)
    stage.initialise()
    batch, model = stage.batches(0, range(2))[""], stage.model.eval()
    assert set(batch.inputs) == {"source_image", "source_light", "target_light"}
    honest = model.forward_pairs(batch.inputs, batch.guidance)
    scrambled = model.forward_pairs(
        batch.inputs, {name: torch.rand_like(value) for name, value in batch.guidance.items()}
    )
    assert all(torch.equal(honest[name], scrambled[name]) for name in model.given)


def test_the_source_light_counts_only_where_the_model_is_told_it():
    def differs(model):
        relit = [model.relight(photos(32, 32), direction(0, 0), direction(a, 0)) for a in (-60, 60)]
        return not torch.equal(*relit)

    assert differs(assemble())
    assert not differs(assemble("model.source_light=false"))


def test_coloured_lamps_add_up_and_encode_once(trained):
    model, calls = relightlab.load(trained), []
    directions = torch.stack([direction(50, 0), direction(-30, 30)])
    weights = torch.tensor([[1.0, 0.5, 0.2], [0.1, 0.3, 0.9]])
    expected = sum(
        model.relight(photos(32, 32), d) * w[:, None, None] for d, w in zip(directions, weights, strict=True)
    )
    model.encoder.register_forward_hook(lambda *_: calls.append(1))
    assert torch.allclose(
        model.relight(photos(32, 32), Lighting(directions[None], weights[None])), expected, atol=1e-6
    )
    assert len(calls) == 1


def test_the_core_converts_the_light_for_a_renderer_that_needs_harmonics():
    smooth = assemble("model.renderer.type=smooth", "model.refiner=null").decompose(
        photos(32, 32), direction(30, 0)
    )
    cosine = torch.einsum("bchw,c->bhw", smooth["normals"], direction(30, 0))[:, None]
    series = 3 / 32 + cosine / 2 + 15 / 32 * cosine**2  # the clamped cosine to second order
    assert torch.allclose(smooth["image"], smooth["albedo"] * series, atol=1e-4)


def test_wrong_arguments_are_named(trained):
    model = relightlab.load(trained)
    with pytest.raises(RelightError, match=r"\(B, 3, H, W\)"):
        model.relight(torch.zeros(8, 8, 3), direction(0, 0))
    with pytest.raises(RelightError, match=r"`target` must be \(2, 3\)"):
        model.relight(photos(8, 8), torch.zeros(5, 3))


@pytest.mark.parametrize("backbone", ["resnet18", "mobilenetv3_small_050", "convnext_atto", "test_vit"])
def test_timm_backbones_by_name(backbone):
    model = assemble("model.encoder.type=timm", f"model.encoder.backbone={backbone}")
    layers = model.decompose(photos(45, 70), direction(0, 0))
    assert layers["albedo"].shape == (2, 3, 45, 70)
    assert torch.allclose(layers["normals"].norm(dim=1), torch.ones(2, 45, 70), atol=1e-5)


def test_a_timm_encoder_starts_from_the_hubs_weights_and_loads_without_them(domes, tmp_path, monkeypatch):
    overrides = [*domes, "model.encoder={type: timm, pretrained: true, frozen: true}"]
    try:
        run = relightlab.run("ours_dssim", overrides, preset="smoke", out=tmp_path / "run")
    except relightlab.Unavailable as error:
        pytest.skip(str(error))
    expected = timm.create_model("resnet18.a1_in1k", pretrained=True)
    monkeypatch.delattr("timm.models._builder.load_pretrained")
    backbone = relightlab.load(run).encoder.backbone
    assert torch.equal(backbone.conv1.weight, expected.conv1.weight)
    assert torch.equal(backbone.bn1.running_mean, expected.bn1.running_mean)


@pytest.mark.parametrize(("file", "millions"), [("pix2pix_dssim", 41.8), ("sfsnet_pretrained", 3.42)])
def test_baselines_have_their_published_size(file, millions):
    with torch.device("meta"):
        model = assemble(file=file, preset="paper")
    assert float(f"{sum(weight.numel() for weight in model.parameters()) / 1e6:.3g}") == millions
