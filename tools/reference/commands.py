"""The page of commands, from their help."""

from collections.abc import Iterator
from typing import Any

import typer

from relightlab.cli import app
from tools.reference.markdown import escaped, paragraphs, table

_INTRODUCTION = """\
# Commands

`relightlab COMMAND --help` prints the same. Results go to standard output, and progress and errors to standard error.
`KEY=VALUE` changes one of the [settings](settings.md)."""


def commands_page() -> Iterator[str]:
    yield _INTRODUCTION
    for name, command in _commands(typer.main.get_command(app)):
        context = typer.Context(command)
        arguments = {
            one.metavar or one.name.upper(): one.help
            for one in command.params
            if one.param_type_name == "argument"
        }
        options = dict(
            one.get_help_record(context) for one in command.params if one.param_type_name == "option"
        )
        yield f"## {name}"
        yield f"```\n{' '.join(['relightlab', name, *arguments, '[OPTIONS]'])}\n```"
        yield from paragraphs(command.help)
        # A bar would end the cell, even within a code span.
        rows = [(f"`{key.replace('|', '/')}`", escaped(text)) for key, text in (arguments | options).items()]
        yield table(("Argument", "Meaning"), rows)


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command
