"""The model as its users call it: photos and lights in, images out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from relightlab.config.schema import Choice
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array, from_array
from relightlab.imaging.images import BRIGHTEST_MEAN
from relightlab.interfaces.layers import Layers
from relightlab.model.pipeline import Pipeline
from relightlab.physics import FRONTAL, Lighting, View

Angles = Tensor | Sequence[float] | None


class Model(Pipeline):
    """A trained model that relights aligned face images. `relightlab.load` returns one.

    Its methods run in eval mode, and pass gradients whenever one of their inputs requires them.

    Example:
        >>> import torch
        >>> import relightlab
        >>> from relightlab.physics import direction
        >>> model = relightlab.load("runs/ours")
        >>> images = torch.full((2, 3, 32, 32), 0.3)
        >>> model.relight(images, direction(30, 10)).shape
        torch.Size([2, 3, 32, 32])
        >>> encoded = model.encode(images)  # once, for any number of lights
        >>> model.render(encoded, direction(-30, 10))["normals"].shape
        torch.Size([2, 3, 32, 32])
    """

    #: How the training images were framed and coloured, where its run has recorded that.
    appearance: dict[str, Any] | None = None
    #: The subjects that its weights were trained and validated on, as its run recorded it.
    seen: Sequence[dict[str, Any]] = ()
    #: The run folder that it was loaded from.
    path: Path | None = None
    #: By kind, the FaceDetector, Matting and Upsampler that its run or an override chose.
    photo: dict[str, Choice] | None = None
    _in_loss = False

    @property
    def device(self) -> torch.device:
        """Where its weights lie."""
        return next((each.device for each in (*self.parameters(), *self.buffers())), torch.device("cpu"))

    def forward(
        self,
        images: Tensor | Array,
        target: Tensor | Lighting,
        source: Tensor | None = None,
        view: Angles = None,
    ) -> Tensor:
        """The same as `relight`."""
        return self.relight(images, target, source, view)

    def relight(
        self,
        images: Tensor | Array,
        target: Tensor | Lighting,
        source: Tensor | None = None,
        view: Angles = None,
    ) -> Tensor:
        """Relight images.

        Args:
            images: Linear RGB (B, 3, H, W), or one PIL image or (H, W, 3) numpy array of sRGB integers or
                linear floats.
            target: The new light: (B, 3), one (3,) for all images, or a `Lighting`.
            source: The light of the input, (B, 3) or (3,). A model that reads it takes None as a frontal light.
            view: Where the model `has_views`, the camera's (azimuth, elevation) round the head in degrees, or
                (B, 2) of them. Lights stay in the input's camera space, so they do not move with the camera.

        Returns:
            Linear RGB (B, 3, H, W), on the device of `images`.
        """
        return self.decompose(images, target, source, view)["image"]

    def decompose(
        self,
        images: Tensor | Array,
        target: Tensor | Lighting,
        source: Tensor | None = None,
        view: Angles = None,
    ) -> Layers:
        """Relight as `relight` does, and return every layer by name, such as `albedo` (B, 3, H, W)."""
        layers = self.render(self.encode(images, source), target, view)
        device = images.device if isinstance(images, Tensor) else "cpu"
        return {name: value.to(device) if torch.is_tensor(value) else value for name, value in layers.items()}

    def encode(self, images: Tensor | Array, source: Tensor | None = None) -> Layers:
        """Run the first half of `decompose`. Return the layers that no target changes, on the model's device."""
        if self.is_oracle:
            raise RelightError(
                "This method is an oracle: it reads the guidance, so it cannot relight a new photo."
            )
        if isinstance(images, Array):
            images = from_array(images)[0][None]
        is_batch = torch.is_tensor(images) and images.dim() == 4 and images.shape[1] == 3
        if not (is_batch and images.is_floating_point()):
            raise RelightError(
                "`images` must be a float tensor (B, 3, H, W) of linear RGB, where 1 is white, or one PIL image "
                "or numpy array."
            )
        if not (self._in_loss or images.mean() <= BRIGHTEST_MEAN):
            raise RelightError(
                f"`images` has a mean of {images.mean():.3g}. Pass finite linear RGB, where 1 is white."
            )
        device = next((t.device for t in (*self.parameters(), *self.buffers())), images.device)
        photos = images.to(device, torch.float32).clamp(0, 1)  # as in training
        source = _per_image(FRONTAL if source is None else source, "source", photos)
        with self._in_use(photos, source):
            return self.encode_pairs({"source_image": photos, "source_light": source}, {})

    def render(self, encoded: Layers, target: Tensor | Lighting, view: Angles = None) -> Layers:
        """Run the second half of `decompose` on the result of `encode`, and return every layer by name."""
        photos = encoded["source_image"]
        encoded, turn = self._seen_from(encoded, view)
        if isinstance(target, Lighting):
            directions, weights = (
                part.to(photos).expand(len(photos), -1, -1) for part in (target.directions, target.weights)
            )
            with self._in_use(directions, weights, *encoded.values()):
                layers = self._render_lighting(encoded, Lighting(directions @ turn, weights))
        else:
            light = (_per_image(target, "target", photos)[:, None] @ turn)[:, 0]
            with self._in_use(light, *encoded.values()):
                layers = self._render(encoded, light, {})
        return layers | {"image": layers["image"].clamp(min=0)}

    def one_light_frames(self, encoded: Layers, lights: Tensor, view: Angles = None) -> Tensor:
        """Render OLAT frames (B, K, 3, H, W): the result of `encode` under each of the (K, 3) `lights`."""
        photos = encoded["source_image"]
        encoded, turn = self._seen_from(encoded, view)
        with self._in_use(lights, *encoded.values()):
            chunks = self._render_each(encoded, lights.to(photos).expand(len(photos), -1, -1) @ turn)
            return torch.cat([layers["image"] for _, layers in chunks], dim=1)

    @contextmanager
    def in_loss(self) -> Iterator[None]:
        """Within the block, its calls keep the training mode and the weights' gradients."""
        self._in_loss = True
        try:
            yield
        finally:
            self._in_loss = False

    @contextmanager
    def _in_use(self, *inputs: object) -> Iterator[None]:
        needs_gradient = self._in_loss or any(getattr(value, "requires_grad", False) for value in inputs)
        if was_training := self.training and not self._in_loss:
            self.eval()
        try:
            with torch.set_grad_enabled(needs_gradient and torch.is_grad_enabled()):
                yield
        finally:
            if was_training:
                self.train()

    def _seen_from(self, encoded: Layers, view: Angles) -> tuple[Layers, Tensor]:
        """Return the layers with `target_view`, and the matrix that takes rows of lights into that view's space."""
        photos = encoded["source_image"]
        if view is None:
            return encoded, torch.eye(3, device=photos.device)
        if not self.has_views:
            raise RelightError(
                "This method keeps the photo's viewpoint. Leave out the view, or use one that takes "
                "`target_view`, such as pretrained:field."
            )
        orbit = View.orbit(_per_image(view, "view", photos, 2))
        return encoded | {"target_view": orbit.pack()}, orbit.rotation.mT


def _per_image(values: Tensor | Sequence[float], name: str, images: Tensor, width: int = 3) -> Tensor:
    values = torch.as_tensor(values).to(images)
    if values.shape not in ((width,), (1, width), (len(images), width)):
        each = "light" if width == 3 else "azimuth and elevation"
        raise RelightError(
            f"`{name}` must be ({len(images)}, {width}), one {each} per image, not {tuple(values.shape)}."
        )
    return values.expand(len(images), width)
