"""Where a row's images come from: a run's model, or an outside method's archive, on the data that was scored."""

import re
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from relightlab.api import load
from relightlab.data.pairs import Pair, scoring_batch
from relightlab.data.splits import Splits
from relightlab.errors import RelightError
from relightlab.evaluation.external.archive import Archive
from relightlab.evaluation.external.scoring import stand_in
from relightlab.evaluation.measurement import Measurement
from relightlab.evaluation.precision import full_precision
from relightlab.evaluation.reopening import require_as_scored, scoring_settings
from relightlab.evaluation.scores import spread
from relightlab.interfaces.settings.trees import Tree
from relightlab.model import Model
from relightlab.model.objective.terms import wanted_guidance
from relightlab.registry import Plugin, Registry
from relightlab.reporting.pair_scores import read_pair_scores
from relightlab.runs.folder import Run
from relightlab.runs.published import PublishedRun
from relightlab.utils.distributed import choose_device, with_cpu_fallback

#: A pair's capture, source and target, joined by colons.
PairName = str

#: What `csv_text` puts before a name that a spreadsheet would take for a formula.
_GUARD = re.compile(r"^'(?=[=+\-@\t\r])")


class Source:
    """One run of a row. Its weights and its data are read only if a pair of its own is shown."""

    def __init__(self, run: Run, split: str, changes: Tree, plugins: Sequence[Plugin]) -> None:
        self.run, self.split, self._changes, self._plugins = run, split, changes, plugins
        self._protocol = run.results[split]["protocol"]
        is_outside = run.record.get("outside")
        if isinstance(run, PublishedRun) or not (is_outside or (run.path / "model.safetensors").is_file()):
            raise RelightError(
                f"The row `{run.config['name']}` has scores but no weights or images ({run.path}), so a figure "
                "cannot show it. Leave it out, or train that method yourself."
            )
        self._archive = Archive(run) if is_outside else None
        self._device = choose_device()

    def scores(self, metric: str) -> dict[PairName, float | None]:
        """Every scored pair, in the order of the run's table. A run that lacks the metric has None."""

        def parse(line: dict[str, str]) -> tuple[PairName, float | None]:
            name = ":".join(_GUARD.sub("", line[key]) for key in ("capture", "source", "target"))
            return name, float(line[metric]) if metric in self._protocol["metrics"] else None

        lines = read_pair_scores(self.run, self.split, parse, self._protocol["pairs"])
        if "anonymous" in self._protocol.get("aliases", {}):  # a pushed run has numbers in place of the names
            return {name: value for name, (_, value) in zip(self._pairs, lines, strict=True)}
        return dict(lines)

    @torch.no_grad()
    @full_precision()
    def result(self, name: PairName) -> Tensor:
        """(3, H, W), linear: the very image that was scored, also for a model that draws random numbers."""
        kept: list[Tensor] = []

        def render(device: torch.device) -> None:
            self._device, model, settings = device, self._model.to(device), self._data.dataset.config
            measure = Measurement(
                model, {}, settings, None, {}, device, self._archive, lambda _, image: kept.append(image)
            )
            measure([self._pairs[name]], None)

        with_cpu_fallback(render, self._device)
        return kept[-1]

    def scene(self, name: PairName) -> tuple[Tensor, Tensor, Tensor]:
        """A pair's input and ground truth, (3, H, W), and the mask (1, H, W) under which it was scored."""
        mask = self._protocol["mask"]
        batch = scoring_batch([self._pairs[name]], self._data.dataset.config, [mask] if mask else [])
        truth = batch.guidance["image"]
        return (
            batch.inputs["source_image"][0],
            truth[0],
            batch.guidance.get(mask, torch.ones_like(truth))[0, :1],
        )

    @cached_property
    def _model(self) -> Model:
        if self._archive is not None:
            return stand_in(self._protocol["size"][0])
        try:
            return load(self.run, plugins=self._plugins)
        except RelightError as error:
            raise RelightError(f"The row `{self.run.config['name']}` cannot be shown. {error}") from error

    @cached_property
    def _data(self) -> Splits:
        registry, mask = Registry(self._plugins), self._protocol["mask"]
        registry.remember_packages(self.run.record.get("components", {}))
        data = Splits(scoring_settings(self.run, self._changes, registry).data.create())
        data.dataset.expect(wanted_guidance(self._model, [], [mask]), registry.guidance)
        require_as_scored(self.run, data, self.split)
        return data

    @cached_property
    def _pairs(self) -> dict[PairName, Pair]:
        pairs = spread(self._data.pairs(self.split), self.run.config["eval"].get("max_pairs"))
        return {":".join(pair.names): pair for pair in pairs}
