"""The component under test, and the checks that all kinds share."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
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
    """The error that `check_component` raises when a component breaks its contract.

    Example:
        >>> from relightlab import Loss
        >>> from relightlab.testing import ContractError, check_component
        >>> class Nameless(Loss): ...
        >>> try:
        ...     check_component(Nameless)
        ... except ContractError as error:
        ...     print(error)
        Nameless: give it a `name`, as in name = "nameless".
    """


class Checker:
    """A component's class with its settings at the `smoke` preset."""

    def __init__(self, component: type[Component], settings: Mapping[str, Any]) -> None:
        self.component = component
        #: What a fault's message starts with: the component, and the case that is being tried.
        self._where = f"{component.kind} {component.name}"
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
            raise ContractError(f"{self._where}: {fault}")

    @contextmanager
    def case(self, case: str) -> Iterator[None]:
        """Name the case in any fault, and in any error of the component's own."""
        outer, self._where = self._where, f"{self.component.kind} {self.component.name}, {case}"
        try:
            yield
        except (ContractError, Unavailable):
            raise
        except Exception as error:
            cause = error if isinstance(error, RelightError) else f"{type(error).__name__}: {error}"
            raise ContractError(f"{self._where}: {cause}") from error
        finally:
            self._where = outer

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the result of one call, which must not change its arguments."""
        copies = [tensor.detach().clone() for tensor in tensors_in(arguments)]
        result = function(*arguments)
        self.require(
            all(map(torch.equal, copies, tensors_in(arguments))),
            "it changes its input in place, which others read too. Make a new tensor.",
        )
        return result

    def forward(self, module: nn.Module, case: Case, *arguments: Any, in_step: bool = False) -> Any:
        """Return the result of one seeded pass through `forward` or, `in_step`, through `forward_train`."""
        weights = set(module.state_dict())
        seed_all(0)
        with torch.set_grad_enabled(case.training), torch.autocast("cpu", torch.bfloat16, case.bfloat16):
            result = self.call(module.forward_train if in_step else module, *arguments)  # type: ignore[arg-type]
        for name in sorted(module.state_dict().keys() - weights):
            self.require(
                False, f"`{name}` is created in forward(), so it would not train or load. Use build()."
            )
        return result

    def require_repeated(self, first: Any, second: Any) -> None:
        self.require(
            allclose(first, second),
            "two calls under one seed differ. Draw from the global generator of torch, numpy or random, and keep "
            "nothing from one call to the next.",
        )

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


class DeclaredLayers(dict[str, Any]):
    """Layers that raise an error when `reader` reads one that it has not declared in its `member`."""

    def __init__(self, layers: Layers, reader: Component, member: str = "`needs` or `optional`") -> None:
        super().__init__(layers)
        self._member, self._optional = member, {"mask", *getattr(reader, "optional", ())}
        # Declarations that follow the Config make it sound to ask for a layer that is not there.
        self._asks_freely = vars(reader).keys() & {"needs", "optional", "needs_guidance", "train_guidance"}

    def __missing__(self, name: str) -> Any:
        fix = "Ask for it with get()" if name in self._optional else f"Add it to {self._member}"
        raise RelightError(f"it reads `{name}`, which it is not given. {fix}.")

    def __contains__(self, name: Any) -> bool:
        if not (name in self.keys() or name in self._optional or self._asks_freely):
            self.__missing__(name)
        return name in self.keys()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def tensors_in(value: Any) -> list[Tensor]:
    """Return all the tensors in a value. An opaque layer may be a list or a mapping of tensors."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []


def saved_and_loaded(state: Any) -> Any:
    """Return the state as a checkpoint gives it back."""
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def allclose(first: Any, second: Any) -> bool:
    """Whether two results agree, up to rounding."""
    a, b = tensors_in(first), tensors_in(second)
    return len(a) == len(b) and all(
        x.shape == y.shape and torch.allclose(x, y, rtol=1e-4, atol=1e-5) for x, y in zip(a, b, strict=True)
    )
