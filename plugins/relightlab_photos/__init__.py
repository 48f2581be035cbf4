"""The photo pipeline's methods: a face detector, a matting, and three upsamplers."""

from relightlab import hookimpl
from relightlab_photos.detail import Detail
from relightlab_photos.matting import PortraitMatting
from relightlab_photos.mtcnn import Mtcnn
from relightlab_photos.plain import Plain
from relightlab_photos.ratio import Ratio


@hookimpl
def relightlab_components() -> list[type]:
    return [Mtcnn, PortraitMatting, Ratio, Detail, Plain]
