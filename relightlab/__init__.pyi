# The public names. lazy_loader reads this file, and so do type checkers.

from .api import evaluate as evaluate, load as load, resume as resume, run as run
from .comparison import compare as compare
from .data.captures import Capture as Capture, Frames as Frames
from .data.dataset import Dataset as Dataset
from .errors import RelightError as RelightError, Unavailable as Unavailable
from .evaluation.external.scoring import score as score
from .hooks import hookimpl as hookimpl
from .interfaces.layers import Inputs as Inputs, Layers as Layers, LayerSpec as LayerSpec
from .interfaces.methods import (
    Encoder as Encoder,
    GeneralLoss as GeneralLoss,
    Loss as Loss,
    Refiner as Refiner,
    Renderer as Renderer,
)
from .model import Model as Model
from .photos.estimate import estimate_lighting as estimate_lighting
from .photos.mesh import write_mesh as write_mesh
from .photos.portrait import Portrait as Portrait
from .photos.relighting import relight as relight
from .photos.scoring.scores import score_photos as score_photos
from .physics.lights import Lighting as Lighting
from .runs.folder import Run as Run
from .settings.fields import setting as setting
from .sweeps.runner import sweep as sweep
