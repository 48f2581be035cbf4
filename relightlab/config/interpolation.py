"""OmegaConf's interpolation, within limits and with an account of what came from the environment."""

import re
from collections.abc import Callable, Iterator
from functools import cache, reduce
from operator import getitem
from typing import Any, TypeVar

from omegaconf import MISSING, grammar_parser
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.expressions import (
    Expression,
    KeyPath,
    Secret,
    dotted,
    from_config,
    is_expression,
    leaves,
    map_leaves,
    shielded,
    to_config,
)
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree, flatten, path_settings
from relightlab.utils.redaction import environment_secrets, is_secret

T = TypeVar("T")

MAX_EXPRESSIONS = 1000
MAX_EXPRESSION_LENGTH = 1000
MAX_EXPANSION = 1 << 18

#: Others can run code: oc.coerce imports modules, and oc.decode and oc.create evaluate text in turn.
_RESOLVERS = ("oc.env", "oc.select", "oc.dict.keys", "oc.dict.values")
_DECODED_VARIABLE = re.compile(r"\$\{oc\.decode:\$\{oc\.env:\w+(,[\w.+-]*)?\}\}")
_VARIABLE = re.compile(r"oc\.env\s*:\s*['\"]?([^,'\"}]*)")
#: Encloses the names of the environment variables in a value, and so follows it into any text that is built from it.
_MARK = "\N{SYMBOL FOR NULL}"
_PENDING = "_pending_"


def as_written(tree: Any, path: KeyPath = ()) -> Any:
    """What a user wrote in a file or an override, with its expressions checked and marked as such."""

    def checked(path: KeyPath, value: Any) -> Any:
        if not is_expression(value):
            return value
        key = dotted(path)
        if len(value) > MAX_EXPRESSION_LENGTH:
            raise RelightError(
                f"`{key}` is past an interpolation's limit of {MAX_EXPRESSION_LENGTH:,} characters."
            )
        try:
            names = set(_resolver_names(grammar_parser.parse(value)))
        except (GrammarParseError, RecursionError) as error:
            raise RelightError(
                f"`{key}` is {value!r}, which is not a whole interpolation. Close its braces, or write \\${{ for text."
            ) from error
        for name in () if _DECODED_VARIABLE.fullmatch(value) else sorted(names - set(_RESOLVERS)):
            raise RelightError(
                f"`{key}` calls the resolver `{name}`, which could run code. Use one of {', '.join(_RESOLVERS)}."
            )
        return Expression(value)

    return map_leaves(tree, checked, path)


def _resolver_names(node: Any) -> Iterator[str]:
    if type(node).__name__ == "ResolverNameContext":
        yield node.getText()
    for child in getattr(node, "children", None) or ():
        yield from _resolver_names(child)


def from_application(path: KeyPath, text: str, value: Any) -> Any:
    """The value of an expression that the caller's own config has resolved, with any secret in it kept as one."""
    secrets = environment_secrets()

    def guarded(path: KeyPath, one: Any) -> Any:
        if not isinstance(one, str) or not (
            is_secret(dotted(path)) or any(secret in one for secret in secrets)
        ):
            return one
        expression = Expression(text)
        expression.secret = one
        return expression

    return map_leaves(value, guarded, path)


def escaped(tree: Tree) -> Tree:
    """Plain data as it must be written in a file to be read as it is."""

    def literal(_: KeyPath, value: Any) -> Any:
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if type(value) is str else value

    return map_leaves(tree, literal)


def interpolated(tree: Tree, with_defaults: Callable[[Tree], Tree], check: Callable[[Tree], T]) -> T:
    """`check` of the tree with its expressions evaluated. They may refer to what `with_defaults` adds.

    A value from the environment may be a path or a number, or go to a secret setting.
    """
    expressions = {path: value for path, value in leaves(tree).items() if isinstance(value, Expression)}
    if not expressions:
        return check(tree)
    if len(expressions) > MAX_EXPRESSIONS:
        raise RelightError(f"The experiment is past the limit of {MAX_EXPRESSIONS:,} interpolations.")
    for path in (path for path, text in expressions.items() if text == MISSING):
        raise RelightError(f"`{dotted(path)}` is not set: it is {MISSING}. Add {dotted(path)}=VALUE.")
    typed = with_types(tree)  # a component's defaults are known only once its type is
    evaluated = _evaluated(typed, lambda _: True, with_defaults)
    exposed: list[KeyPath] = []

    def unmarked(path: KeyPath, value: Any) -> Any:
        if not (isinstance(value, str) and _MARK in value):
            return value
        parts = value.split(_MARK)
        text, variables = "".join(parts[::2]), parts[1::2]
        source = expressions.get(path) or f"${{oc.env:{variables[0]}}}"
        if path[0] == "vars":
            return source
        if is_secret(dotted(path)):
            secret = Secret(text)
            secret.source = str(source)
            return secret
        if any(map(is_secret, variables)):
            raise _stored_text(path)
        exposed.append(path)
        return text

    checked = check(map_leaves(evaluated, unmarked))
    stored = {dotted(path): value for path, value in leaves(plain(checked)).items()} if exposed else {}
    for path in exposed:
        value = stored.get(dotted(path))
        if isinstance(value, str) and (path[0] == "wandb" or not path_settings({dotted(path): value})):
            raise _stored_text(path)
    return checked


def with_types(tree: Tree) -> Tree:
    """The tree with only each `type` evaluated."""
    return _evaluated(tree, lambda path: path[-1] == "type", lambda same: same)


def _evaluated(tree: Tree, is_wanted: Callable[[KeyPath], bool], scope: Callable[[Tree], Tree]) -> Tree:
    evaluation = cache(lambda: _Evaluation(scope(tree)))

    def value(path: KeyPath, old: Any) -> Any:
        return evaluation().value(path, ()) if isinstance(old, Expression) and is_wanted(path) else old

    return map_leaves(tree, value)


def _stored_text(path: KeyPath) -> RelightError:
    return RelightError(
        f"`{dotted(path)}` takes text from an environment variable, which the run would store. Variables may set only "
        "paths, numbers and secret settings such as api_key, and a secret may set nothing else. Give the value itself."
    )


class _Evaluation:
    """OmegaConf evaluates one expression at a time, so that each is evaluated once and its size can be checked.

    Those still to come stand in the config as references to absent keys, whose errors say which one is needed next.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree, self.config, self.size = tree, to_config(tree), 0
        self.expressions = {path: one for path, one in leaves(tree).items() if isinstance(one, Expression)}
        self.paths = list(self.expressions)
        self.values: dict[KeyPath, Any] = {}
        for number, path in enumerate(self.paths):
            self._set(path, f"${{{_PENDING}{number}}}")

    def value(self, path: KeyPath, waiting: tuple[KeyPath, ...]) -> Any:
        if path in waiting:
            raise self._failure(path, "Recursive interpolation")
        if len(waiting) > 100:
            raise RelightError(f"`{dotted(path)}` is in a chain of references past the limit of 100.")
        while path not in self.values:
            try:
                self._keep(path, self._evaluate(path))
            except OmegaConfBaseException as error:
                if not (needed := re.search(rf"'{_PENDING}(\d+)'", str(error))):
                    raise self._failure(path, str(error).partition("\n")[0]) from error
                self._set(path, f"${{{_PENDING}{self.paths.index(path)}}}")
                self.value(self.paths[int(needed[1])], (*waiting, path))
        return self.values[path]

    def _evaluate(self, path: KeyPath) -> Any:
        text = self.expressions[path]
        if text.secret is not None:
            return f"{text.secret}{_MARK}secret{_MARK}"
        self._set(path, str(text))
        value = from_config(reduce(getitem, path, self.config))
        marks = "".join(f"{_MARK}{name}{_MARK}" for name in _VARIABLE.findall(text))
        return map_leaves(value, lambda _, one: f"{one}{marks}" if marks and one is not None else one)

    def _keep(self, path: KeyPath, value: Any) -> None:
        self.size += len(repr(value))
        if self.size > MAX_EXPANSION:
            raise RelightError(f"`{dotted(path)}` expands past the limit of {MAX_EXPANSION:,} characters.")
        self._set(path, shielded(value))
        self.values[path] = value

    def _set(self, path: KeyPath, value: Any) -> None:
        reduce(getitem, path[:-1], self.config)[path[-1]] = value

    def _failure(self, path: KeyPath, cause: str) -> RelightError:
        if absent := re.search(r"key '(.*?)' not found", cause):
            cause = f"there is no `{absent[1]}`. {suggest(absent[1], flatten(self.tree))}"
        elif unset := re.search(r"variable '(.*?)' not found", cause):
            cause = f"the environment variable {unset[1]} is not set. Set it, or add {dotted(path)}=VALUE."
        elif re.search("Recursive|parent node", cause):
            cause = "its reference leads back to it."
        return RelightError(f"`{dotted(path)}` cannot be resolved: {cause}")
