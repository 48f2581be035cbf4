"""Datasets of real photographs."""

from relightlab import hookimpl
from relightlab_datasets.diligent import Diligent
from relightlab_datasets.faceolat import FaceOlat
from relightlab_datasets.folder import Folder
from relightlab_datasets.photos import Photos
from relightlab_datasets.yale import YaleB


@hookimpl
def relightlab_components() -> list[type]:
    return [Photos, Folder, YaleB, Diligent, FaceOlat]
