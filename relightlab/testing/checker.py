"""The component under test, and the checks that all kinds share."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from relightlab.config.merging import merge
from relightlab.config.schema import Choice
from relightlab.errors import RelightError, Unavailable
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.settings.fields import fill, plain
from relightlab.testing.cases import Case
from relightlab.utils.rng import seed_all


class ContractError(AssertionError):
    """A component breaks its contract."""


class Checker:
    """A component's class with its settings at the `smoke` preset."""

    def __init__(self, component: type[Component], settings: Mapping[str, Any]) -> None:
        self.component = component
        self.label = f"{component.kind} {component.name}"
        self._case = ""
        self.settings = merge(component.presets.get("smoke", {}), plain(settings))
        config: Any = fill(schema(component), self.settings, component.name)
        for preset, values in component.presets.items():
            with self.case(f"at the preset {preset}"):
                fill(schema(component), merge(self.settings, values), component.name)
        with self.case("with its settings read back from a run folder"):
            fill(schema(component), json.loads(json.dumps(plain(config))), component.name)

    def choice(self, **changes: Any) -> Choice:
        return Choice(
            self.component, fill(schema(self.component), self.settings | changes, self.component.name), ""
        )

    def create(self, **changes: Any) -> Any:
        with self.case("when it is created"):
            return self.choice(**changes).create()

    def require(self, holds: Any, fault: str) -> None:
        if not holds:
            raise ContractError(f"{self.label}{self._case and ', '}{self._case}: {fault}")

    @contextmanager
    def case(self, case: str) -> Iterator[None]:
        """Name the case in any fault, and in any error of the component's own."""
        outer, self._case = self._case, case
        try:
            yield
        except (ContractError, Unavailable):
            raise
        except Exception as error:
            cause = error if isinstance(error, RelightError) else f"{type(error).__name__}: {error}"
            raise ContractError(f"{self.label}, {case}: {cause}") from error
        finally:
            self._case = outer

    def call(self, module: nn.Module, case: Case, *arguments: Any, in_step: bool = False) -> Any:
        """One seeded pass, which may read only what it is given, and change neither that nor its weights' list."""
        weights = set(module.state_dict())
        copies = [tensor.detach().clone() for tensor in tensors_in(arguments)]
        tracked = [_TrackedLayers(one) if isinstance(one, dict) else one for one in arguments]
        function: Any = module.forward_train if in_step else module
        seed_all(0)
        try:
            with torch.set_grad_enabled(case.training), torch.autocast("cpu", torch.bfloat16, case.bfloat16):
                result = function(*tracked)
        finally:
            members = ("`needs` or `optional`", "`train_guidance`" if in_step else "`needs_guidance`")
            for given, member in zip(tracked, members, strict=False):
                if isinstance(given, _TrackedLayers):
                    self._require_declared(module, given, member)
        self.require(
            all(map(torch.equal, copies, tensors_in(arguments))),
            "it changes its input in place, which others read too. Make a new tensor.",
        )
        for name in sorted(module.state_dict().keys() - weights):
            self.require(
                False, f"`{name}` is created in forward(), so it would not train or load. Use build()."
            )
        return result

    def _require_declared(self, module: nn.Module, given: "_TrackedLayers", member: str) -> None:
        optional = {"mask", *getattr(module, "optional", ())}
        # Declarations that follow the Config make it sound to ask for a layer that is not there.
        asks_freely = vars(module).keys() & {"needs", "optional", "needs_guidance", "train_guidance"}
        for name in sorted(given.missed | (set() if asks_freely else given.asked - optional)):
            fix = "Ask for it with get()" if name in optional else f"Add it to {member}"
            self.require(False, f"it reads `{name}`, which it is not given. {fix}.")

    def require_finite(self, values: Any, what: str) -> None:
        self.require(all(tensor.isfinite().all() for tensor in tensors_in(values)), f"{what} is not finite.")

    def gradients(self, outputs: Any, sources: Mapping[str, Any]) -> dict[str, Tensor]:
        """The gradients, all finite, of a random mix of the outputs, for the sources that it reaches."""
        results = [tensor for tensor in tensors_in(outputs) if tensor.requires_grad]
        leaves = {name: one for name, one in sources.items() if torch.is_tensor(one) and one.requires_grad}
        if not (results and leaves):
            return {}
        total = torch.stack([(result * torch.randn_like(result)).sum().float() for result in results]).sum()
        found = torch.autograd.grad(total, list(leaves.values()), allow_unused=True)
        reached = {
            name: gradient for name, gradient in zip(leaves, found, strict=True) if gradient is not None
        }
        for name, gradient in reached.items():
            self.require(
                gradient.isfinite().all(),
                f"the gradient of `{name}` is not finite. Look for a root, logarithm or division at 0.",
            )
        return reached


class _TrackedLayers(dict[str, Any]):
    """Layers that note which absent ones were read, and which were asked for."""

    def __init__(self, layers: Layers) -> None:
        super().__init__(layers)
        self.missed: set[str] = set()
        self.asked: set[str] = set()

    def __missing__(self, name: str) -> Any:
        self.missed.add(name)
        raise KeyError(name)

    def __contains__(self, name: Any) -> bool:
        if not (present := super().__contains__(name)):
            self.asked.add(name)
        return present

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def tensors_in(value: Any) -> list[Tensor]:
    """An opaque layer may be a list or a mapping of tensors."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []


def saved_and_loaded(state: Any) -> Any:
    """As a checkpoint gives it back."""
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def allclose(first: Any, second: Any) -> bool:
    """Whether two results agree, up to rounding."""
    a, b = tensors_in(first), tensors_in(second)
    return len(a) == len(b) and all(
        x.shape == y.shape and torch.allclose(x, y, rtol=1e-4, atol=1e-5) for x, y in zip(a, b, strict=True)
    )
