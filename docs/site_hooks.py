"""MkDocs hooks that make a site of pages which are written to be read in the repository.

README.md becomes the home page, and a file outside docs/ that a page links to becomes a page under source/.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel
from pymdownx.slugs import slugify

ROOT = Path(__file__).parents[1]
#: Code, which is left alone, or the target of a relative link.
_LINK = re.compile(r"```.*?```|`[^`\n]*`|(?<=\]\()(?P<target>[^\s)#:]+)(?=[)#])", re.DOTALL)


def on_config(config):
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")  # the anchors that GitHub makes


def on_files(files, config):
    waiting = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    for path in waiting:
        text = (ROOT / path).read_text(encoding="utf-8")
        if not path.endswith(".md"):
            text = f"# {path}\n\n````{Path(path).suffix[1:]}\n{text}````\n"
        text, linked = _relinked(text, path)
        waiting += [other for other in linked if other not in waiting and not other.startswith("docs/")]
        if old := files.get_file_from_path(_address(path)):
            files.remove(old)
        shown = InclusionLevel.NOT_IN_NAV if _address(path).startswith("source/") else InclusionLevel.INCLUDED
        files.append(File.generated(config, _address(path), content=text, inclusion=shown))


def _address(path: str) -> str:
    """Where a file of the repository lies in the site."""
    if path == "README.md":
        return "index.md"
    return path.removeprefix("docs/") if path.startswith("docs/") else f"source/{path.removesuffix('.md')}.md"


def _relinked(text: str, path: str) -> tuple[str, dict[str, None]]:
    """The text with its links moved to the site, and the files linked to. A broken link stays broken."""
    linked = {}

    def move(found: re.Match) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), found["target"] or ""))
        if not found["target"] or not (ROOT / target).is_file():
            return found[0]
        linked[target] = None
        return posixpath.relpath(_address(target), posixpath.dirname(_address(path)) or ".")

    return _LINK.sub(move, text), linked
