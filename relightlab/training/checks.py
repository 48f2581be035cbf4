"""What is checked before a run's folder exists, so that a fault costs no training."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from relightlab.config.experiment import naming_stage
from relightlab.console import say
from relightlab.data.augment_checks import check_augmentation
from relightlab.data.guidance import lacking, require_guidance
from relightlab.data.pairs import Batch
from relightlab.errors import RelightError
from relightlab.interfaces.layers import Layers
from relightlab.training.stage import Stage
from relightlab.utils.rng import rng_state
from relightlab.utils.shell import command_line


def check_weights(stages: Sequence[Stage]) -> None:
    def shapes(part: nn.Module) -> list[object]:
        return [(name, weight.shape) for name, weight in part.named_parameters()]

    for before, stage in pairwise(stages):
        for key, part in stage.model.parts.items():
            if (earlier := stage.predecessor(key, before)) is not None and shapes(part) != shapes(earlier):
                raise RelightError(
                    f"The {key} of the stage `{stage.name}` has other weights than in the stage before, so it "
                    "cannot go on from them. Give both the same settings and data.size."
                )
    # A run that takes no step and loads some parts means to load them all.
    parts = stages[-1].model.parts
    loaded = [part.config.init_from for part in parts.values() if part.config.init_from]
    for key, part in parts.items() if loaded and not any(stage.steps for stage in stages) else ():
        if not part.config.init_from and any(weight.requires_grad for weight in part.parameters()):
            raise RelightError(
                f"The {key} would be scored with untrained weights. Set model.{key}.init_from too. "
                f"To score a finished run anew, use: {command_line('relightlab', 'eval', loaded[0])} --out FOLDER"
            )


def check_guidance(stages: Sequence[Stage]) -> None:
    """Name all that the data lacks at once, not one thing for each attempt."""
    training = [stage for stage in stages if stage.steps]
    sources = [source for stage in training for source in stage.sources.values()]
    for stage in training:
        for name in filter(None, stage.sources):
            with naming_stage(stage.name):
                _check_source(stage, name)
    for source in (source for source in sources if lacking(source.data["train"], source.guidance)):
        alike = [one.guidance for one in sources if one.data.dataset.name == source.data.dataset.name]
        wanted = source.guidance.union(*alike) if len(sources) == len(training) else source.guidance
        require_guidance(source.data["train"], wanted, "This experiment cannot train without them.")


def _check_source(stage: Stage, name: str) -> None:
    entries, losses = stage.sources[name].data["train"], stage.objective.on[name]
    if not losses:
        raise RelightError(
            f"No loss is taken on the source `{name}`. Name it in a loss's `sources`, or remove it."
        )
    wanted = stage.sources[name].guidance
    layers = stage.model.train_specs(wanted.difference(lacking(entries, wanted))).keys() - {
        "source_light" * entries[0].is_photo
    }
    unmet = {}
    for term in (stage.objective.terms[loss] for loss in losses):
        if absent := [
            *lacking(entries, term.needs_guidance),
            *(one for one in term.needs if one not in layers),
        ]:
            unmet[term.key] = f"`{term.key}` needs `{absent[0]}`"
    if unmet:
        others = ",".join(other for other in stage.sources if other != name)
        fixes = command_line(*(f"{key}.sources=[{others}]" for key in unmet))
        raise RelightError(
            f"{' and '.join(unmet.values())}, which the source `{name}` lacks. "
            f"Take {'them' if len(unmet) > 1 else 'it'} on others only: {fixes}"
        )


def dry_run(stage: Stage) -> None:
    """Take one batch of each source through the model and the losses, and leave no trace of it."""
    for source in stage.sources.values():
        check_augmentation(source.data["train"][0], source.guidance, source.augmenters)
    model, objective = stage.model.train(), stage.objective
    if names := sorted({name for names in objective.of_one_lamp.values() for name in names}):
        say(f"Under target_mix, only the pairs with one light count for the losses {', '.join(names)}.")
    both = nn.ModuleList([model, objective])
    built = {*model.state_dict(), *objective.state_dict()}
    buffers = {name: buffer.clone() for name, buffer in both.named_buffers()}
    batches: dict[str, Batch] = {}
    losses: Layers = {}
    for source in stage.sources.values():
        before = rng_state(stage.processes.device)
        for name, batch in stage.batches(0, source.places[: len(stage.micro_batches[0])]).items():
            batches[name] = batch.to(stage.processes.device)
        if rng_state(stage.processes.device) != before:
            raise RelightError(
                "An augmentation or derived guidance draws from a global random generator, so a resumed run would "
                "differ. Draw from an augmentation's `rng` alone."
            )
    for name, layers in stage.forward(batches).items():
        losses |= objective(layers, batches[name].guidance, name)
        objective.own_losses(layers, batches[name].guidance, name)
    for name in sorted({*model.state_dict(), *objective.state_dict()} - built):
        raise RelightError(f"`{name}` is created in forward(), so it would not train or load. Use build().")
    if not any(loss.requires_grad for loss in losses.values()):
        raise RelightError(
            "No loss depends on a trainable weight. Unfreeze a part, or add a loss on its layers."
        )
    for name in (name for name, loss in losses.items() if not loss.requires_grad):
        say(f"`losses.{name}` depends on no trainable weight, so it is logged but teaches nothing.")
    torch.stack(list(losses.values())).sum().backward()
    for part in model.parts.values():
        weights = [weight for weight in part.parameters() if weight.requires_grad]
        if weights and all(weight.grad is None for weight in weights):
            say(
                f"The {part.label} will not learn: no loss depends on its {', '.join(part.step_gives)}. "
                "The result is the last layer called `image`."
            )
    both.zero_grad()
    for name, buffer in buffers.items():  # such as batch statistics
        both.get_buffer(name).data = buffer
