"""Making a timm model that gives feature maps."""

from typing import Any

from relightlab import RelightError, Unavailable
from relightlab.errors import suggest


def create_backbone(name: str, pretrained: bool) -> Any:
    """The model that `model.encoder.backbone` names, with its weights from the hub if `pretrained`."""
    import timm

    # hf-hub: and local-dir: would let a run's file pick what is read.
    if ":" in name or not timm.is_model(name):
        raise RelightError(
            f"model.encoder.backbone: timm has no `{name[:80]}`. {suggest(name, timm.list_models())}"
        )
    try:
        return timm.create_model(name, pretrained=pretrained, features_only=True)
    except Exception as error:  # neither timm nor the hub's client has a common base for its errors
        cause = " ".join(str(error).split())[:200]
        if pretrained:
            raise Unavailable(
                f"The weights of {name} cannot be had ({cause}). "
                "Connect once, or set model.encoder.pretrained=false."
            ) from error
        raise RelightError(
            f"model.encoder.backbone: {name} gives no feature maps ({cause}). Choose another."
        ) from error
