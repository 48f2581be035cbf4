"""The baseline of the speed figures: what people write by hand, over the same networks, losses and augmentation.

It is an eager float32 loop with torch's default memory layout and Adam. It decodes the files of a
data set in Yale B's layout for every sample, reads rendered data from the cache, and augments on the device. Its DSSIM
is ours or, as `usual_ssim`, autograd through pytorch-msssim's filter.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import pytorch_msssim
import torch
from PIL import Image

from relightlab.config.experiment import load_experiment
from relightlab.data import resize
from relightlab.data.guidance import read_frame
from relightlab.data.rng import BatchRng
from relightlab.registry import Registry
from relightlab.training.run import assemble
from relightlab_losses import ssim


@contextmanager
def plain_torch(usual_ssim):
    def by_autograd(x, y):
        return torch.mul(*ssim.ssim_maps(x, y, 11))

    def convolve(pictures, window):
        taps = pictures.new_tensor(window).repeat(pictures.shape[1], 1, 1, 1)
        return pytorch_msssim.ssim.__globals__["gaussian_filter"](pictures, taps)

    with mock.patch.object(torch, "channels_last", torch.contiguous_format), ExitStack() as stack:
        if usual_ssim:
            stack.enter_context(mock.patch.multiple(ssim, filter_valid=convolve, planes_last=lambda x: x))
            stack.enter_context(mock.patch.object(ssim._Ssim, "apply", by_autograd))
        yield


def decode(entry, index, wanted, aligned):
    """One frame from its file. Albedo and normals were fitted beforehand, and are read ready to use."""
    if not entry.capture.files:
        return read_frame(entry, index, wanted, aligned)
    with entry.open() as file:
        frame = {name: file.get_tensor(f"capture/{name}") for name in {"albedo", "normals"} & set(wanted)}
        size, light = file.get_slice("images").get_shape()[2:], file.get_tensor("lights")[index]
    pixels = torch.from_numpy(np.array(Image.open(entry.capture.files[index])))[12:180] / 255
    return frame | {"image": resize(pixels.expand(3, -1, -1), tuple(size)), "light": light}


class PlainLoop:
    def __init__(self, experiment, overrides, preset=None, usual_ssim=True):
        registry, self.plain = Registry(), lambda: plain_torch(usual_ssim)
        with self.plain():
            (self.stage,), _, _ = assemble(load_experiment(experiment, overrides, registry, preset), registry)
        self.stage.initialise()
        self.optimizer = torch.optim.Adam(self.stage.model.parameters())

    def gradients(self, step):
        stage = self.stage
        rng = BatchRng(stage.seed, step, range(stage.settings.batch_size), stage.processes.device)
        with self.plain(), mock.patch("relightlab.data.pairs.read_frame", decode):
            batch = stage.sources[""].batch(rng, "mask", stage.data["train"])
            layers = stage.model.forward_pairs(batch.inputs, {})
            losses = stage.objective(layers, batch.guidance)
            losses["total"] = sum(
                factor * losses[name] for name, factor in stage.objective.factors(0).items()
            )
            self.optimizer.zero_grad()
            losses["total"].backward()
        return layers, batch.guidance, {name: loss.item() for name, loss in losses.items()}

    def step(self, step):
        layers, guidance, _ = self.gradients(step)
        self.optimizer.step()
        with self.plain():
            for name, loss in self.stage.objective.own_losses(layers, guidance).items():
                self.stage.objective.optimizers[name].zero_grad()
                loss.backward()
                self.stage.objective.optimizers[name].step()
