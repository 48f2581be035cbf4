"""Reading the tensors of a file that `torch.save` wrote, without running anything from it.

Torch 2.16 no longer does that for files from before its version 1.6, which the weights of MTCNN, LPIPS and DPR are.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_STORAGES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
}


def read_weights(path: str | Path) -> Any:
    """Read a file that `torch.save` wrote, in any version of its format, without running anything from it.

    Args:
        path: The file. Anything in it but tensors, numbers, text and their containers is an error.

    Returns:
        What the file holds, with its tensors on the CPU.

    Example:
        >>> import torch
        >>> from relightlab.nn import read_weights
        >>> torch.save({"bias": torch.ones(2)}, "weights.pt")
        >>> read_weights("weights.pt")
        {'bias': tensor([1., 1.])}
    """
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    storages: dict[str, Tensor] = {}
    with Path(path).open("rb") as file:
        # Five pickles: a magic number, a version, the machine, the content, and the order of its storages.
        *_, content, keys = (_Tensors(file, storages, Path(path).stat().st_size).load() for _ in range(5))
        if sorted(keys) != sorted(storages):
            raise pickle.UnpicklingError("The storages are not those that the tensors name.")
        for storage in (storages[key].numpy() for key in keys):
            if (
                int.from_bytes(file.read(8), "little") != storage.size
                or file.readinto(storage.data) != storage.nbytes
            ):
                raise pickle.UnpicklingError("A storage is cut off.")
    return content


class _Tensors(pickle.Unpickler):
    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], room: int) -> None:
        super().__init__(file)
        self._storages, self._room = storages, room

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *_: Tensor.as_strided(storage, size, stride, offset)
        raise pickle.UnpicklingError(f"{module}.{name} is no tensor.")

    def persistent_load(self, stored: Any) -> Tensor:
        """A storage, which is filled once the pickles have been read."""
        _, dtype, key, _, count, view = stored
        if key not in self._storages:
            self._room -= count * dtype.itemsize
            if view is not None or self._room < 0:
                raise pickle.UnpicklingError("A storage is a view, or larger than the file.")
            self._storages[key] = torch.zeros(count, dtype=dtype)
        return self._storages[key]
