"""Every setting of an experiment that belongs to no component."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

from relightlab.errors import RelightError
from relightlab.interfaces.component import Component
from relightlab.interfaces.settings.fields import plain, setting


class Choice:
    """A component as an experiment chose it: its class and its checked settings."""

    def __init__(self, component: type[Component], config: Any, package: str) -> None:
        self.component, self.config, self.package = component, config, package
        #: Of a dataset that trains, in the order in which they run.
        self.augmentations: list[Choice] = []

    @property
    def key(self) -> str:
        return f"{self.component.kind} {self.component.name}"

    def create(self) -> Any:
        """The component gets its own copy of the settings: what it changes there is not the experiment."""
        return self.component(deepcopy(self.config))

    @cached_property
    def instance(self) -> Any:
        """One component for all who ask, which is created on first use."""
        return self.create()

    def __plain__(self) -> dict[str, Any]:
        return {"type": self.component.name, **plain(self.config)}


@dataclass(kw_only=True)
class ModelSettings:
    encoder: Any = setting(None, "An Encoder, or null.")
    renderer: Any = setting(None, "A Renderer.")
    refiner: Any = setting(None, "A Refiner, a list of them that run in order, or null.")
    source_light: bool = setting(True, "Whether the model is told the input's light.")

    def parts(self) -> dict[str, Choice]:
        """By their key under `model`: `encoder`, `renderer`, and `refiner` or `refiner.0`, `refiner.1` and so on."""
        return keyed_parts(vars(self))

    def inference(self) -> dict[str, Any]:
        """By dotted key, the settings that can change on a finished run."""
        return {
            f"model.{key}.{field.name}": plain(getattr(part.config, field.name))
            for key, part in self.parts().items()
            for field in fields(part.config)
            if field.metadata.get("inference")
        }


def keyed_parts(model: Mapping[str, Any]) -> dict[str, Any]:
    parts = {kind: model.get(kind) for kind in ("encoder", "renderer", "refiner")}
    if isinstance(parts["refiner"], list):
        parts |= {f"refiner.{index}": part for index, part in enumerate(parts.pop("refiner") or ())}
    return {key: part for key, part in parts.items() if part is not None}


@dataclass(kw_only=True)
class PhotoSettings:
    detector: Any = setting(None, "A FaceDetector; null for the default.")
    matting: Any = setting(None, "A Matting; null for the default.")
    upsampler: Any = setting(None, "An Upsampler; null for the one that suits the encoder.")

    def parts(self) -> dict[str, Any]:
        """Those that are set, by kind."""
        return {kind: part for kind, part in vars(self).items() if part is not None}


@dataclass(kw_only=True)
class SourceSettings:
    share: float = setting(
        1.0, "Its part of each batch, against the other sources' shares.", min=1e-6, max=1e12
    )
    data: Any = setting(None, "A Dataset; by default the experiment's `data`.")


@dataclass(kw_only=True)
class TrainSettings:
    steps: int = setting(1000, "Optimiser steps. Presets change this and the batch size.", min=0, max=10**12)
    batch_size: int = setting(
        8, "Pairs a step, over all ranks. The quick preset takes 6 above 96 px.", min=1, max=16384
    )
    accumulate: int = setting(1, "Micro-batches for gradient accumulation, which saves memory.", min=1)
    workers: int | None = setting(
        None,
        "Processes that make batches for each rank; by default none on a CPU, and up to its spare "
        "cores on a GPU. It changes no result.",
        min=0,
        max=60,
    )
    validations: int = setting(5, "How many times, evenly spaced, validation is checked.", min=1)
    validation_pairs: int = setting(192, "Pairs in each check, spread over the split.", min=1)
    select: str = setting("dssim", "The metric by which the best weights are kept.")
    log_every: int = setting(20, "Steps between lines of the log.", min=1)
    checkpoint_seconds: float = setting(60.0, "Longest time between checkpoints.", min=0)
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "Of the networks in training; auto is bfloat16 mixed precision where the hardware has it."
    )
    compile: bool = setting(
        False, "Pass the model and its losses through torch.compile. A CPU needs a C++ compiler."
    )
    overfit: bool = setting(False, "Train on the first batch again and again, and keep the last weights.")
    mask: str | None = setting("mask", "The data's image under which losses are taken; null for none.")
    data: Any = setting(None, "A dataset that replaces `data` for training and its checks.")
    sources: dict[str, SourceSettings | None] = setting(
        {}, "In place of train.data, several datasets by name. The first validates; null drops one."
    )
    ema: float | None = setting(
        None,
        "The decay of an exponential moving average (EMA) of the weights, which is validated and kept.",
        min=0,
        max=0.999999,
    )
    clip: float | None = setting(None, "A step's gradient is scaled down to at most this norm.", min=1e-12)


@dataclass(kw_only=True)
class EvalSettings:
    splits: list[Literal["val", "test"]] = setting(
        ["val", "test"], "What a run scores at its end. Use [val] while tuning."
    )
    metrics: dict[str, Any] = setting(
        {}, "Losses used as metrics, by name; null drops one. lpips=null saves most of the time of scoring."
    )
    max_pairs: int | None = setting(None, "Score only so many pairs, spread over the split.", min=1)
    mask: str | None = setting(
        "mask", "The data's image under which scores are taken, such as face_mask; null for none."
    )
    protocol: str | None = setting(
        None,
        "The name and version of a published protocol. A sweep sets it, and `compare` keeps versions apart.",
    )


@dataclass(kw_only=True)
class WandbSettings:
    mode: Literal["auto", "offline", "disabled"] = setting(
        "auto", "auto is online when there is a key, and heeds WANDB_MODE."
    )
    project: str | None = setting(None, "The W&B project; by default WANDB_PROJECT, or else relightlab.")
    entity: str | None = setting(None, "The W&B team; by default WANDB_ENTITY, or else your default team.")
    group: str | None = setting(
        None, "The W&B group; by default WANDB_RUN_GROUP, or else in a sweep its name."
    )
    name: str | None = setting(None, "The W&B run's name; by default WANDB_NAME, or else the folder's.")
    tags: list[str] = setting([], "The W&B run's tags; by default WANDB_TAGS.")
    pictures: bool | None = setting(
        None, "Log sample images; by default only if all the run's data is public."
    )
    artifact: bool = setting(False, "Log the finished model as an artifact.")

    def __post_init__(self) -> None:
        for tag in (tag for tag in self.tags if not 1 <= len(tag) <= 64):
            raise RelightError(f"`wandb.tags` holds {tag!r}. W&B takes only tags of 1 to 64 characters.")


@dataclass(kw_only=True)
class Experiment:
    name: str = setting("experiment", "The row's label in comparisons; by default the file's name.")
    method: str | None = setting(None, "The method's name in comparisons and W&B, such as pix2pix.")
    preset: str = setting("quick", "Chosen with --preset.")
    seed: int = setting(0, "Of the first weights and of the batches.", min=0, max=2**32 - 1)
    vars: dict[str, Any] = setting(
        {},
        "Your own values, for use as ${vars.NAME}. The shipped experiments take their distance from vars.loss.",
    )
    data: Any = setting(None, "A Dataset.")
    model: ModelSettings = setting(ModelSettings())
    losses: dict[str, Any] = setting({}, "Losses by name; null drops one.")
    optimizer: Any = setting({"type": "muon"}, "An Optimizer.")
    train: TrainSettings = setting(TrainSettings())
    stages: list[Any] = setting(
        [], "Overrides that run in order; parts keep their weights from one to the next."
    )
    eval: EvalSettings = setting(EvalSettings())
    photo: PhotoSettings = setting(PhotoSettings())
    wandb: WandbSettings = setting(WandbSettings())

    def sources(self) -> dict[str, SourceSettings]:
        """What it trains on. Without `train.sources`, that is one source called ""."""
        named = {name: one for name, one in self.train.sources.items() if one is not None}
        sources = named or {"": SourceSettings(data=self.train.data)}
        return {name: replace(one, data=one.data or self.data) for name, one in sources.items()}

    @property
    def training_size(self) -> int:
        return next(iter(self.sources().values())).data.config.size

    def components(self) -> list[Choice]:
        data = [self.data, *(source.data for source in self.sources().values())]
        losses = [*self.losses.values(), *self.eval.metrics.values()]
        augmentations = [one for choice in data for one in choice.augmentations]
        parts = [*self.model.parts().values(), *self.photo.parts().values()]
        return [*data, *augmentations, *parts, *losses, self.optimizer]
