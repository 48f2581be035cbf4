"""Every shipped component keeps its contract, and each check fails on a component that breaks it."""

import random
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from face_kit import write_face_kit, write_portraits
from faceolat_renders import Stage
from support import YALE_LAMPS, blotches, sphere, write_labelled_portraits
from torch import nn

import relightlab
from relightlab import (
    Capture,
    Dataset,
    Encoder,
    Face,
    FaceDetector,
    Frames,
    GeneralLoss,
    LayerSpec,
    Loss,
    Matting,
    Optimizer,
    Refiner,
    RelightError,
    Renderer,
    Upsampler,
    hookimpl,
)
from relightlab.data import Box, write_image
from relightlab.nn import masked_mean
from relightlab.physics import direction, lambert
from relightlab.registry import Registry
from relightlab.testing import ContractError, check_component
from relightlab_portrait import ScannedHeads

SHIPPED = [entry.component for entry in Registry().all() if entry.package.startswith("relightlab ")]


def write_dome(folder):
    """One capture, as both DiLiGenT and RTI describe it."""
    folder.mkdir()
    normals, mask = sphere(40, 40, radius=1.2)
    lights = {f"{index}.png": direction(*lamp) for index, lamp in enumerate(YALE_LAMPS)}
    for name, light in lights.items():
        write_image(folder / name, (blotches(40, 40, 0) * lambert(normals, light)).expand(3, -1, -1))
    write_image(folder / "mask.png", mask.expand(3, -1, -1))
    return {name: " ".join(map(str, light.tolist())) for name, light in lights.items()}


def settings_for(component, domes, folder):
    """The data sets that read files need some."""
    if component.name == "yale_b":
        return {"root": domes[1].removeprefix("data.root=")}
    if component.name == "fitted_portraits":
        return {"root": write_labelled_portraits(folder)}
    if component.name == "scanned_heads":
        return {"root": write_portraits(folder / "portraits"), "ict": write_face_kit(folder)}
    if component.name == "faceolat":
        Stage(folder).record("ID20001", suffix="exr")
    elif component.name == "photos":
        write_dome(folder)
    elif component.name == "folder":
        lines = [f"{name} {light}" for name, light in write_dome(folder).items()]
        (folder / "lights.lp").write_text("\n".join([str(len(lines)), *lines]))
    elif component.name == "diligent":
        lights = write_dome(folder)
        (folder / "filenames.txt").write_text("\n".join(lights))
        (folder / "light_directions.txt").write_text("\n".join(lights.values()))
        (folder / "light_intensities.txt").write_text("1 1 1\n" * len(lights))
    return {"root": folder} if folder.exists() else {}


@pytest.mark.parametrize("component", SHIPPED, ids=lambda one: f"{one.kind}-{one.name}")
def test_every_shipped_component_keeps_its_contract(component, domes, tmp_path):
    try:
        settings, own = settings_for(component, domes, tmp_path / "dome"), {}
        if component.name in ("deshader", "reshader", "surface_error", "real_photo_error"):
            folders = settings_for(ScannedHeads, domes, tmp_path / "heads")
            own["data"] = [
                "data.type=scanned_heads",
                *(f"data.{key}={path}" for key, path in folders.items()),
            ]
            own["before"] = {"encoder": [], "renderer": ["deshader"]}.get(
                component.kind, ["deshader", "reshader"]
            )
        check_component(component, settings, differentiable=component.name != "shadow_iou", **own)
    except relightlab.Unavailable as error:
        pytest.skip(str(error))


class Scale(Renderer):
    name = "scale"
    needs = ("source_image", "albedo")
    gives = {"image": 3}

    def build(self, inputs):
        self.gain = nn.Parameter(torch.rand(()))

    def forward(self, layers):
        return {"image": self.gain * self.draw(layers)}

    def draw(self, layers):
        return layers["albedo"]


class Distance(Loss):
    name = "distance"

    def forward(self, prediction, target, mask):
        return masked_mean((prediction - target).square(), mask)


class Critic(GeneralLoss):
    name = "critic"
    needs = ("image",)
    needs_guidance = ("image",)

    def build(self, inputs):
        self.level = nn.Parameter(torch.ones(()))

    def make_optimizer(self):
        return torch.optim.SGD([self.level], 0.1)

    def forward(self, layers, guidance):
        return masked_mean(self.level * layers["image"] - guidance["image"], guidance.get("mask"))

    def own_loss(self, layers, guidance):
        return self(layers, guidance).mean()


class Denoiser(Refiner):
    name = "denoiser"
    needs = ("image",)
    gives = {"image": 3}
    train_guidance = ("image",)
    train_gives = {"noise": 3, "true_noise": 3}

    def build(self, inputs):
        self.network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3))

    def forward_train(self, layers, guidance):
        noise = torch.randn_like(layers["image"])
        return {"noise": self.network(self.target(guidance) + noise), "true_noise": noise}

    def target(self, guidance):
        return guidance["image"]

    @torch.no_grad()
    def forward(self, layers):
        noisy = layers["image"] + np.random.rand() * torch.randn_like(layers["image"])
        return {"image": noisy - self.network(noisy)}


class RoundTrip(GeneralLoss):
    name = "round_trip"
    needs = ("source_image", "source_light")
    uses_model = True

    def forward(self, layers, guidance):
        return masked_mean((self.relit(layers) - layers["source_image"]).square(), guidance.get("mask"))

    def relit(self, layers):
        return self.model.relight(layers["source_image"], layers["source_light"])


class Momentum(Optimizer):
    name = "momentum"

    def create(self, groups, model):
        return torch.optim.SGD(groups, momentum=0.9)


class CountsOutsideItsState(torch.optim.SGD):
    count = 0

    def step(self):
        self.count += 1
        for _ in range(self.count):
            super().step()


class IgnoresTheSchedule(torch.optim.SGD):
    def step(self):
        for group in self.param_groups:
            group["lr"] = 0.01
        super().step()


class Greys(Dataset):
    name = "greys"

    def captures(self):
        return [Capture(name, name) for name in "abc"]

    def load(self, capture):
        return frames()


class Snapshots(Greys):
    def load(self, capture):
        return Frames.photo(torch.full((3, 8, 8), 0.5), capture.name)


class Corner(FaceDetector):
    name = "corner"

    def find(self, image, smallest):
        return [Face(Box(0, 0, 40, 40))]


class Bright(Matting):
    name = "bright"

    def estimate(self, image, faces):
        return image[:1, ::2, ::2].clamp(0, 1)


class Pasted(Upsampler):
    name = "pasted"

    def upsample(self, face, render, pixels, paste):
        return paste(render)


def finding(faces):
    return broken(Corner, find=lambda self, image, smallest: faces)


def estimating(matte):
    return broken(Bright, estimate=lambda self, image, faces: matte(image))


def upsampling(relit):
    return broken(Pasted, upsample=lambda self, face, render, pixels, paste: relit(paste(render), pixels))


def keeps_the_last_matte(self, image, faces):
    self.last = (self.last + image[:1]) / 2
    return self.last


def frames(**changes):
    return Frames(
        **{"images": torch.full((3, 3, 8, 8), 0.5), "lights": torch.eye(3), "names": list("xyz")} | changes
    )


def broken(base, **members):
    return type("Broken", (base,), members)


def drawing(draw, **members):
    return broken(Scale, draw=draw, **members)


def measuring(forward, **members):
    return broken(Distance, forward=lambda self, x, y, mask: forward(x, y, mask), **members)


def learns_a_plain_attribute(self, captures):
    self.mean = captures[0].images.mean()


def creates_a_layer(self, layers):
    self.late = nn.Conv2d(3, 3, 1)
    return self.late(layers["albedo"])


def hides_a_layer(self, inputs):
    self.gain, self.hidden = nn.Parameter(torch.ones(())), [nn.Conv2d(3, 3, 1)]


def fixes_the_size(self, inputs):
    self.gain = nn.Parameter(torch.ones(inputs.size, inputs.size + 8 * (inputs.size % 2)))


def keeps_the_target(self, guidance):
    self.kept = guidance["image"].mean()
    return guidance["image"]


def leaves_eval_mode(self, layers):
    self.model.eval()
    return RoundTrip.relit(self, layers)


def fresh_noise():
    return np.random.default_rng().random()


def stepping(optimizer):
    return broken(Momentum, create=lambda self, groups, model: optimizer(groups))


@dataclass
class Unstorable:
    colours: frozenset = frozenset()


FAULTS = {
    # Declarations
    "add a comma": broken(Scale, needs="albedo"),
    "at the preset paper: `.*lr` ": broken(Scale, presets={"paper": {"lr": -1}}),
    "read back from a run folder": broken(Scale, Config=Unstorable),
    "an encoder runs first": broken(Encoder, name="early", needs=("target_light",)),
    "needs `albdo`, which nothing before it gives. Did you mean `albedo`": broken(Scale, needs=("albdo",)),
    # It gives what it declares
    r"gives \['image', 'shading'\], but returned \['image'\]": broken(
        Scale, gives={"image": 3, "shading": 1}
    ),
    "but returned Tensor": broken(Scale, forward=lambda self, layers: layers["albedo"]),
    r"shape \(2, 3, 32, 32\), but it is \(2, 1, 32, 32\)": drawing(lambda self, x: x["albedo"][:, :1]),
    r"shape \(2, 3\), but": broken(Scale, gives={"image": LayerSpec(3, "vector")}),
    # Finite values and gradients
    "32×32: `image` is not finite": drawing(lambda self, x: x["albedo"] / 0),
    "black photos: `image` is not finite": drawing(lambda self, x: x["albedo"] / x["source_image"].amax()),
    "gradient of `albedo` is not finite": drawing(lambda self, x: (0 * x["albedo"]).sqrt()),
    "no gradient reaches its weights": broken(Scale, forward=lambda self, x: {"image": x["albedo"]}),
    "bfloat16 autocast: TypeError": drawing(
        lambda self, x: x["albedo"] * (torch.eye(2) @ torch.eye(2)).numpy().sum()
    ),
    # Sizes and batches
    r"at 37×45: `image` must have": drawing(lambda self, x: x["albedo"][..., ::2].repeat_interleave(2, -1)),
    "in use at 37×45, after training at 32×32": broken(Scale, build=fixes_the_size),
    "batch of one: `image` must have": drawing(lambda self, x: x["albedo"].squeeze()),
    "`image` depends on the rest of its batch": drawing(
        lambda self, x: x["albedo"] / x["source_image"].mean().exp()
    ),
    # It reads only what it needs
    "reads `normals`, which it is not given. Add it to `needs`": drawing(lambda self, x: x["normals"]),
    "reads `diffuse`": drawing(lambda self, x: x.get("diffuse", x["albedo"])),
    "without its optional normals: it reads `normals`.*get": drawing(
        lambda self, x: x["normals"], optional=("normals",)
    ),
    "changes its input in place": drawing(lambda self, x: x["albedo"].mul_(2)),
    # Saving and loading
    "`late.bias` is created in forward": drawing(creates_a_layer),
    "loading: `image` differs": drawing(lambda self, x: self.hidden[0](x["albedo"]), build=hides_a_layer),
    "loading: AttributeError": drawing(
        lambda self, x: x["albedo"] * self.mean, prepare=learns_a_plain_attribute
    ),
    # Random numbers
    "in use: two calls under one seed differ": drawing(lambda self, x: x["albedo"] * fresh_noise()),
    "forward_train..: two calls under one seed": broken(
        Denoiser, target=lambda self, known: known["image"] * fresh_noise()
    ),
    "as a metric: two calls": measuring(lambda x, y, mask: masked_mean((x - y).abs(), mask) * fresh_noise()),
    # Training that differs from use
    r"forward_train..: it declares that it gives \['noise'\]": broken(Denoiser, train_gives={"noise": 3}),
    "`noise` must have the shape .2, 1, .*`train_gives`": broken(
        Denoiser, train_gives={"noise": 1, "true_noise": 3}
    ),
    "forward_train..: no gradient reaches its weights": broken(
        Denoiser, forward_train=torch.no_grad()(Denoiser.forward_train)
    ),
    "reads `albedo`.*`train_guidance`": broken(Denoiser, target=lambda self, known: known["albedo"]),
    "forward_train.. without a mask: it reads `mask`": broken(
        Denoiser, target=lambda self, known: known["mask"]
    ),
    "forward_train..: it changes its input": broken(
        Denoiser, target=lambda self, known: known["image"].mul_(2)
    ),
    "32×32: AttributeError.*kept": broken(
        Denoiser, target=keeps_the_target, forward=lambda self, x: {"image": x["image"] * self.kept}
    ),
    "the target could reach a score": broken(
        Denoiser, kept=1, target=keeps_the_target, forward=lambda self, x: {"image": x["image"] * self.kept}
    ),
    # Losses that run the model
    "round_trip.*no gradient reaches": broken(RoundTrip, relit=torch.no_grad()(RoundTrip.relit)),
    "holds weights of the model": broken(
        RoundTrip, build=lambda self, _: setattr(self, "copy", self.model.encoder)
    ),
    "leaves the model in another mode": broken(RoundTrip, relit=leaves_eval_mode),
    # Optimisers
    "0 optimisers hold": stepping(lambda groups: torch.optim.SGD(groups[1:])),
    "2 optimisers hold": stepping(lambda groups: [torch.optim.SGD(groups), torch.optim.SGD(groups[:1])]),
    "the loss does not fall": stepping(lambda groups: torch.optim.SGD(groups, maximize=True)),
    "a weight is not finite": stepping(lambda groups: torch.optim.SGD(groups, momentum=float("inf"))),
    "its next step differs": stepping(CountsOutsideItsState),
    "no schedule would work": stepping(IgnoresTheSchedule),
    # Plain losses
    r"one value per sample, \(2,\), but returned \(\)": measuring(lambda x, y, mask: (x - y).abs().mean()),
    "no gradient reaches the prediction": measuring(lambda x, y, mask: masked_mean((x > y).float(), mask)),
    "without a mask: TypeError": measuring(lambda x, y, mask: ((x - y).abs() * mask).mean((1, 2, 3))),
    "empty mask: its value is not finite": measuring(
        lambda x, y, mask: masked_mean((x - y).abs(), mask) / (1 if mask is None else mask.amax())
    ),
    "perfect prediction: the gradient": measuring(
        lambda x, y, mask: masked_mean((x - y).square(), mask).sqrt()
    ),
    "ignores the mask": measuring(lambda x, y, mask: masked_mean((x - y).abs(), None)),
    "Set higher_is_better = True": measuring(lambda x, y, mask: -masked_mean((x - y).abs(), mask)),
    "value depends on the rest of its batch": measuring(
        lambda x, y, mask: masked_mean(x - y, mask) + y.mean()
    ),
    # General losses
    "reads `normals`.*`needs_guidance`": broken(Critic, forward=lambda self, x, known: known["normals"]),
    "without a mask: it reads `mask`": broken(
        Critic, forward=lambda self, x, known: masked_mean(x["image"], known["mask"])
    ),
    "must return a scalar with a gradient": broken(Critic, own_loss=lambda self, x, known: self(x, known)),
    "own_loss.. or its gradient is not finite": broken(
        Critic, own_loss=lambda self, x, known: self.level / 0
    ),
    "reaches its optimiser's weights": broken(
        Critic, make_optimizer=lambda self: torch.optim.SGD([nn.Parameter(torch.ones(1))], 0.1)
    ),
    "so a resumed run would too": broken(
        Critic,
        mean=1,
        prepare=learns_a_plain_attribute,
        forward=lambda self, x, known: self.mean * Critic.forward(self, x, known),
    ),
    # Data sets
    "2 captures named a": broken(Greys, captures=lambda self: [Capture("a", "a"), Capture("b", "a")]),
    "not a file's Path": broken(Greys, captures=lambda self: [Capture("a", "a", (Path("/no/such.png"),))]),
    "names `d`, who has no capture": broken(
        Greys, split=lambda self, _: {"train": ["d"], "val": [], "test": []}
    ),
    "they differ from one call": broken(Greys, captures=lambda self: [Capture("a", str(random.random()))]),
    "must return Frames": broken(Greys, load=lambda self, _: None),
    r"not \(K, 3, H, W\)": broken(Greys, load=lambda self, _: frames(images=torch.ones(3, 8, 8, 3))),
    "frames differ from one call": broken(Greys, load=lambda self, _: frames(images=torch.rand(3, 3, 8, 8))),
    "lights are zero": broken(Greys, load=lambda self, _: frames(lights=torch.zeros(3, 3))),
    "truth `depth` is not finite": broken(
        Greys, load=lambda self, _: frames(truth={"depth": torch.ones(1) / 0})
    ),
    "mixes photos with lit captures": broken(
        Greys, load=lambda self, one: frames() if one.name == "a" else Snapshots.load(self, one)
    ),
    "1 is white": broken(Greys, load=lambda self, _: frames(images=torch.full((3, 3, 8, 8), 200.0))),
    "worker process": broken(Greys, lock=threading.Lock()),
    # The photo pipeline
    r"write find\(self, image, smallest\)": broken(Corner, find=lambda self, image: []),
    "must return a list": finding(None),
    "each face must be a Face": broken(Corner, align=lambda self, image, box: box),
    "a face's place is not finite": finding([Face(Box(0, 0, 40, 40), float("nan"))]),
    "must be in pixels": finding([Face(Box(0.2, 0.2, 0.5, 0.5))]),
    "estimate.. must return a float tensor": estimating(lambda image: image[:1] > 0.5),
    "refine.. must return values from 0 to 1": broken(Bright, refine=lambda self, image, matte: 255 * matte),
    "black photo: estimate.. must return values": estimating(lambda image: image[:1] / image.max()),
    "portrait: it changes its input in place": estimating(lambda image: image.sqrt_()[:1]),
    "differs the second time": broken(Bright, last=0, estimate=keeps_the_last_matte),
    "the shape of `pixels`": upsampling(lambda render, pixels: render[:1]),
    "black photo: the result of upsample.. is not": upsampling(
        lambda render, pixels: render / pixels.sign().amax()
    ),
    "seams between its bands": upsampling(lambda render, pixels: render + pixels.mean()),
    "the relit photo is not finite": broken(Pasted, white_balance=lambda *_: torch.ones(3, 1, 1) / 0),
}


@pytest.mark.parametrize(
    "sound",
    [Scale, Denoiser, Distance, Critic, RoundTrip, Momentum, Greys, Snapshots, Corner, Bright, Pasted],
)
def test_the_components_that_get_broken_are_sound_and_leave_the_seed_alone(sound):
    state = torch.get_rng_state()
    check_component(sound)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("message", FAULTS)
def test_each_check_fails_on_a_broken_component(message):
    with pytest.raises(ContractError, match=message):
        check_component(FAULTS[message])


def test_a_metric_need_not_be_differentiable():
    check_component(FAULTS["no gradient reaches the prediction"], differentiable=False)


def test_a_data_set_must_list_the_files_that_it_reads(tmp_path):
    class Exposed(Greys):
        listed = ("a",)

        @dataclass
        class Config:
            root: Path

        def captures(self):
            return [Capture("a", "a", tuple(self.config.root / name for name in self.listed))]

        def load(self, capture):
            return frames(lights=torch.eye(3) * float((self.config.root / "exposure").read_text()))

    for name in ("a", "exposure"):
        (tmp_path / name).write_text("0.5")
    with pytest.raises(ContractError, match=r"not in `files`.*exposure"):
        check_component(Exposed, {"root": tmp_path})
    check_component(broken(Exposed, listed=("a", "exposure")), {"root": tmp_path})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "exposure"]


class Coder(Encoder):
    name = "coder"
    needs = ("source_image",)
    gives = {"code": LayerSpec(3, "opaque")}

    def forward(self, layers):
        return {"code": [layers["source_image"]]}


class Decoder(Renderer):
    name = "decoder"
    needs = ("code",)
    gives = {"sketch": 3}

    def forward(self, layers):
        return {"sketch": layers["code"][0]}


def test_earlier_parts_are_given_or_found():
    class Plugin:
        @hookimpl
        def relightlab_components(self):
            return [Coder, Decoder]

    last = broken(
        Refiner,
        name="last",
        needs=("sketch",),
        gives={"image": 3},
        forward=lambda self, x: {"image": x["sketch"]},
    )
    with pytest.raises(ContractError, match=r"before=\[PART\]"):
        check_component(last)
    with pytest.raises(ContractError, match="renderer decoder before it needs `code`"):
        check_component(last, before=[Decoder])
    check_component(last, before=[Coder, (Decoder, {"frozen": True})])
    check_component(last, before=["coder", "decoder"], plugins=[Plugin()])
    check_component(last, plugins=[Plugin()])


def test_a_loss_reads_training_layers_and_runs_the_parts_before_it():
    check_component(Distance, {"layer": "noise"}, before=[Denoiser])
    decoded = broken(RoundTrip, relit=lambda self, x: self.model.encode(x["source_image"])["reconstruction"])
    check_component(decoded, before=["sfsnet"])
    with pytest.raises(ContractError, match="reconstruction"):
        check_component(decoded)


def test_guidance_comes_from_the_data_that_is_named(domes):
    on_depth = broken(Critic, needs_guidance=("image", "depth"))
    check_component(on_depth)
    with pytest.raises(ContractError, match=r"no guidance for `depth`.*pass data"):
        check_component(on_depth, data=domes)
    with pytest.raises(RelightError, match="Did you mean `weight`"):
        check_component(Critic, {"wieght": 1})
