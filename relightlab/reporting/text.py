"""The templates of a comparison's notes and of the model card, and escaping for the text that goes into them."""

import re

import jinja2


def one_line(text: str) -> str:
    """Without line breaks, and without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: object) -> str:
    # An underscore within a word is no emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(str(text)))


#: These give plain text or Markdown. Each format escapes a table's notes when it writes them.
templates = jinja2.Environment(
    loader=jinja2.PackageLoader("relightlab.reporting"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["markdown"] = markdown_text
