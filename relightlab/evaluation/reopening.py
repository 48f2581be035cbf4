"""A finished run's scored data, opened again to show or to score the same pairs."""

from relightlab.config.experiment import DEFAULTS, changes_scoring, check_experiment
from relightlab.config.merging import merge
from relightlab.config.schema import Experiment
from relightlab.config.typos import refuse_unknown_names
from relightlab.data.fingerprints import same_data
from relightlab.data.splits import Splits
from relightlab.errors import RelightError
from relightlab.interfaces.settings.trees import Tree
from relightlab.registry import Registry
from relightlab.runs.folder import Run


def scoring_settings(run: Run, changes: Tree, registry: Registry) -> Experiment:
    """The run's labels, `data` and `eval`, with `changes` laid over them."""
    kept = ("name", "method", "preset", "seed", "data", "eval")
    own = {key: value for key, value in run.config.items() if key in kept}
    refuse_unknown_names([DEFAULTS, own, changes], registry.entries["loss"])
    settings = check_experiment(merge(own, changes), registry)
    if changes_scoring(changes, settings) and "protocol" not in changes.get("eval", {}):
        settings.eval.protocol = None
    return settings


def require_as_scored(run: Run, data: Splits, split: str) -> None:
    """Refuse data whose inputs and targets are not those behind the run's scores."""
    then, settings = run.results[split]["protocol"], data.dataset.config
    maps = data.describe_maps().get("envmaps", {})
    agrees = {
        "size": list(settings.crop_size) == then["size"] and settings.margin == then["margin"],
        "environment maps": maps.get("fingerprint") == then.get("envmaps", {}).get("fingerprint"),
        "held-out lights": settings.hold_out_lights == ("lights" in then),
    }
    different = [name for name, is_same in agrees.items() if not is_same]
    if different or not same_data(then, data.describe(split)):
        raise RelightError(
            f"This is not the {split} data that {run.path} was scored on: it differs in its "
            f"{' and '.join(different) or 'subjects or their frames'}. Change only the settings that say where that "
            "data now lies, such as data.root=FOLDER."
        )
