"""Making a timm model that gives feature maps."""

from pathlib import Path
from typing import Any

from relightlab import RelightError, Unavailable
from relightlab.errors import suggest

#: The commit of the default backbone's weights.
_REVISIONS = {"timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf"}


def create_backbone(name: str, pretrained: bool) -> Any:
    """The model that `model.encoder.backbone` names, with its weights from the hub if `pretrained`."""
    import timm

    # hf-hub: and local-dir: would let a run's file pick what is read.
    if ":" in name or not timm.is_model(name):
        raise RelightError(
            f"model.encoder.backbone: timm has no `{name[:80]}`. {suggest(name, timm.list_models())}"
        )
    try:
        source = _at_commit(timm.get_pretrained_cfg(name)) if pretrained else None
        return timm.create_model(name, pretrained, pretrained_cfg_overlay=source, features_only=True)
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


def _at_commit(weights: Any) -> dict[str, str] | None:
    """The pinned commit, or else the cached one. Only for a commit does the hub's client not ask the server."""
    from huggingface_hub import try_to_load_from_cache

    if weights is None or not (repository := weights.hf_hub_id):
        return None
    cached = try_to_load_from_cache(repository, "model.safetensors")
    commit = _REVISIONS.get(repository, Path(cached).parent.name if isinstance(cached, str) else None)
    return {"hf_hub_id": f"{repository}@{commit}"} if commit else None
