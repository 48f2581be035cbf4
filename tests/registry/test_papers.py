"""A component's papers reach `relightlab list`, the manual and CITATION.cff, and are no part of its code."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from relightlab import Paper, RelightError
from relightlab.config.catalogue import installed
from relightlab.registry import Registry

ROOT = Path(__file__).parents[2]
PLUGIN = """
from dataclasses import dataclass
from relightlab import Renderer, hookimpl
# module

class Dim(Renderer):
    name, needs, gives = "dim", ("albedo",), {"image": 3}
    # class

    @dataclass
    class Config:
        paper: bool = False

@hookimpl
def relightlab_components():
    return [Dim]
"""
IMPORT = "from relightlab import Paper"
DOE = 'Paper("Doe, Jane and van Roe, Richard", "Dim Faces", "Optics", 2026)'


@pytest.fixture
def write(tmp_path):
    def write(module="", member="", text=PLUGIN):
        (tmp_path / "dim.py").write_text(text.replace("# module", module).replace("# class", member))
        return tmp_path / "dim.py"

    return write


@pytest.fixture(scope="module")
def shipped():
    return [one for one in installed(Registry().all(), None) if one.package.startswith("relightlab ")]


@pytest.mark.parametrize(
    ("authors", "short", "full"),
    [
        ("Doe, Jane", "Doe", "Jane Doe"),
        ("Jane Doe and Roe, R.", "Jane Doe and Roe", "Jane Doe and R. Roe"),
        ("Anders, A. and Brand, B. and Li, C.", "Anders et al.", "A. Anders, B. Brand and C. Li"),
    ],
)
def test_a_paper_is_worded_by_its_authors(authors, short, full):
    paper = Paper(authors, "Title", "Venue", 2026)
    assert (paper.short, str(paper)) == (f"{short} 2026", f"{full} (2026). Title. Venue.")


def test_list_gives_a_plugins_paper(cli, write):
    plugin = "--plugin", write(IMPORT, f"paper = {DOE}")
    assert re.search(r"^renderer +dim .* Doe and van Roe 2026 ", cli("list", "renderer", *plugin)[1], re.M)
    assert (
        "paper: Jane Doe and Richard van Roe (2026). Dim Faces. Optics.\n" in cli("list", "dim", *plugin)[1]
    )
    (listed,) = json.loads(cli("list", "dim", "--json", *plugin)[1])["renderer"]
    paper = {
        "authors": "Doe, Jane and van Roe, Richard",
        "title": "Dim Faces",
        "venue": "Optics",
        "year": 2026,
    }
    assert (listed["paper"], listed["builds_on"], listed["needs"]) == ([paper], [], ["albedo"])


def test_an_experiment_has_the_papers_of_its_parts(cli, write, tmp_path, monkeypatch):
    files = {
        "first": "vars: {part: dim}\nmodel: {encoder: {type: absent}, renderer: {type: '${vars.part}'}}",
        "second": "extends: first.yaml\nstages: [{model: {refiner: [{type: flow}]}}, {}]",
        "partial": "seed: ${vars.seed}",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    monkeypatch.setattr("relightlab.config.loading.SHIPPED", tmp_path)
    plugin = "--plugin", write(IMPORT, f"paper = {DOE}\n    builds_on = paper")
    table = cli("list", "experiment", *plugin)[1]
    assert {line.split()[1]: " ".join(line.split()[4:]) for line in table.splitlines()[1:]} == {
        "first.yaml": "Doe and van Roe 2026",
        "second.yaml": "Doe and van Roe 2026; builds on Lipman et al. 2023",
        "partial.yaml": "",
    }
    assert "\nbuilds on: Yaron Lipman, " in cli("list", "second", *plugin)[1]
    status, _, err = cli("list", "secnd")
    assert status == 1 and "second.yaml" in err


@pytest.mark.parametrize(
    "member", ['paper = "Doe 2026"', 'builds_on = Paper(["Doe"], "Title", "Venue", 2026)']
)
def test_what_is_no_paper_is_refused(write, member):
    with pytest.raises(
        RelightError, match=rf"offers Dim: `{member.split()[0]}` must be a relightlab.Paper\("
    ):
        Registry([write(IMPORT, member)])


def test_papers_are_no_part_of_a_plugins_code(write, tmp_path, monkeypatch):
    def code(*change, text=PLUGIN):
        sys.modules.pop("dim_papers", None)
        return Registry([write(*change, text=text)]).code("renderer dim")["hash"]

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "dim_papers.py").write_text(f"{IMPORT}\nDOE = {DOE}")
    assert {
        code(IMPORT, f"paper = {DOE}"),
        code(IMPORT, f"paper: Paper = {DOE.replace('2026', '2027')}"),
        code("import relightlab", f"builds_on = relightlab.{DOE},"),
        code(f"{IMPORT}\nDOE = {DOE}", "paper = DOE\n    builds_on = (DOE, *Renderer.builds_on)"),
        code("from dim_papers import DOE", "paper = DOE"),
    } == {code()}
    assert code(text=PLUGIN.replace("paper: bool = False", "paper: bool = True")) != code()
    own = "class Paper(int): ...\nGRAIN = Paper({})"
    assert code(own.format(1)) != code(own.format(2))


def test_the_citation_file_has_the_projects_version_and_the_components_papers(shipped):
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert (citation["version"], citation["license"]) == (project["version"], project["license"])
    assert {
        (
            one["title"],
            one["year"],
            " and ".join("{family-names}, {given-names}".format(**name) for name in one["authors"]),
        )
        for one in citation["references"]
    } == {(paper.title, paper.year, paper.authors) for one in shipped for _, paper in one.citation.labelled()}


def test_every_methods_page_gives_the_papers_of_its_experiments(shipped):
    citations = {one.name: one.citation for one in shipped}
    pages = list((ROOT / "docs/methods").glob("*.md"))
    assert pages
    for page in pages:
        text = page.read_text("utf-8")
        cited = [citations[name] for name in re.findall(r"cites (\S+) below", text)]
        assert cited and all(citation.labelled() for citation in cited), page
        assert all(str(paper) in text for citation in cited for _, paper in citation.labelled()), page
        assert ("relightlab's own" in text) == any(not citation.paper for citation in cited), page
