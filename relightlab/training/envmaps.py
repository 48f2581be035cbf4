"""Training towards a sum of frames: which losses hold for one light only, and what cannot train so at all."""

from relightlab.data.guidance import of_one_lamp
from relightlab.errors import RelightError
from relightlab.model import Model
from relightlab.model.objective.total import Objective
from relightlab.training.sources import Source


def olat_only_losses(model: Model, objective: Objective, name: str, source: Source) -> list[str]:
    """List the losses on the source `name` that read a layer or guidance without a sum over lights."""
    key = f"{f'train.sources.{name}.' if name else ''}data.augment.target_mix"
    olat_guidance = of_one_lamp(source.data["train"][0], source.guidance)
    for part in model.parts.values():
        shown = {
            *part.needs_guidance,
            *(part.train_guidance if part.uses_forward_train(source.guidance) else ()),
        }
        runs_per_light = model.sums_lights and part.kind != "encoder"
        for one in sorted(shown & (olat_guidance | ({"image"} if runs_per_light else set()))):
            raise RelightError(
                f"{part.label} reads the guidance `{one}` of a single light, so it cannot train towards a sum of "
                f"lights. Set {key}=0; it can still be scored under environment maps."
            )
    specs = model.train_specs(source.guidance)
    summable, losses = model.under_many_lights(specs, in_step=True), []
    for loss in objective.on[name]:
        term = objective.terms[loss]
        if not (absent := term.of_one_lamp(summable, olat_guidance)):
            continue
        if loss in objective.optimizers or source.data.dataset.config.augment.target_mix == 1:
            lower = "to 0" if loss in objective.optimizers else "below 1"
            raise RelightError(
                f"`{term.key}` needs `{absent[0]}`, which has no sum over lights. "
                f"Set {term.key}=null, or {key} {lower}."
            )
        losses.append(loss)
    return losses
