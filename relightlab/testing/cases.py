"""The sizes, batches and modes in which parts and losses are tried."""

from dataclasses import dataclass

SIZE, ODD_SIZE = (32, 32), (37, 45)


@dataclass(frozen=True)
class Case:
    name: str
    size: tuple[int, int] = SIZE
    #: Which of the harness's three pairs make the batch.
    pairs: tuple[int, ...] = (0, 1)
    #: The height that the component is built for.
    built_for: int = SIZE[0]
    training: bool = True
    bfloat16: bool = False
    black: bool = False
    #: Whether the optional layers and the mask are there.
    optional: bool = True
    mask: bool = True


TRAIN = Case("in training at 32×32")
EVAL = Case("in use at 32×32", training=False)
CASES = (
    TRAIN,
    Case("in training at 37×45", ODD_SIZE, built_for=ODD_SIZE[0]),
    # Not at 32 px, which common backbones reduce to one pixel: batch norm would fail there, and at no real size.
    Case("in training on a batch of one", ODD_SIZE, pairs=(0,), built_for=ODD_SIZE[0]),
    Case("in use at 37×45, after training at 32×32", ODD_SIZE, training=False),
    Case("in use on a batch of one", pairs=(0,), training=False),
    Case("in training on black photos", black=True),
    Case("in training under bfloat16 autocast", bfloat16=True),
)
