"""The sizes, batches and modes in which parts and losses are tried."""

from dataclasses import dataclass
from typing import Literal

Size = tuple[int, int]
SIZE, ODD_SIZE = (32, 32), (37, 45)


@dataclass(frozen=True)
class Case:
    name: str
    size: Size = SIZE
    #: Which of the harness's three pairs make the batch.
    pairs: tuple[int, ...] = (0, 1)
    #: The size that the component is built for.
    built_for: Size = SIZE
    training: bool = True
    bfloat16: bool = False
    black: bool = False
    #: Whether the component is given its optional layers.
    optional: bool = True
    mask: Literal["given", "absent", "empty"] = "given"
    #: The largest error of the predicted layers that a loss is shown.
    noise: float = 0.05


TRAIN = Case("in training at 32×32")
EVAL = Case("in use at 32×32", training=False)
CASES = (
    TRAIN,
    Case("in training at 37×45", ODD_SIZE, built_for=ODD_SIZE),
    # Not at 32 px, which common backbones reduce to one pixel: batch norm would fail there, and at no real size.
    Case("in training on a batch of one", ODD_SIZE, pairs=(0,), built_for=ODD_SIZE),
    Case("in use at 37×45, after training at 32×32", ODD_SIZE, training=False),
    Case("in use on a batch of one", pairs=(0,), training=False),
    Case("in training on black photos", black=True),
    Case("in training under bfloat16 autocast", bfloat16=True),
)
