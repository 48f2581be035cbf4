"""The documented calls for lighting a photo with an environment map."""

from relightlab.imaging.envmaps import envmap_lighting, envmap_view, neutral_exposure, read_envmap, turned

__all__ = ["envmap_lighting", "envmap_view", "neutral_exposure", "read_envmap", "turned"]
