"""`nox` runs every check, `nox -s NAME` one. Sessions use the active environment: a copy of torch is 5.5 GB."""

import sys
from itertools import chain
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"


@nox.session
def lint(session: nox.Session) -> None:
    """Style, formatting, and which package may import which."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")


@nox.session
def types(session: nox.Session) -> None:
    """Type annotations of the source."""
    session.run("mypy")


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual as a site, in site/. A broken link is an error."""
    session.run("mkdocs", "build", "--strict")


@nox.session(default=False)
def reference(session: nox.Session) -> None:
    """Write the reference pages, the JSON Schema and the citations anew. A test fails while they are stale."""
    session.run(sys.executable, "-m", "tools.reference", "docs")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests, with those that install a wheel, but not the slow ones. Arguments after `--` go to pytest."""
    session.run(
        sys.executable, "-m", "pytest", "-n", "2", "--dist", "loadfile", "-m", "not slow", *session.posargs
    )


@nox.session(default=False, python=["3.11", "3.12"], venv_backend="uv")
def oldest(session: nox.Session) -> None:
    """The tests, in a new environment with every dependency at its lower bound. Arguments after `--` go to pytest."""
    project = nox.project.load_toml()["project"]
    extras = project["optional-dependencies"]
    tools = [requirement.partition(">=")[0] for requirement in extras.pop("dev")]  # whichever releases fit
    bounded = [*project["dependencies"], *chain(*extras.values())]
    session.install("-e", ".", *tools, *(requirement.replace(">=", "==") for requirement in bounded))
    session.run("python", "-m", "pytest", *session.posargs)


@nox.session(default=False)
def gpu(session: nox.Session) -> None:
    """Test and time the GPU, and print the table for docs/guides/hardware.md. `-- --dry-run` tries it on the CPU."""
    session.run(sys.executable, "tests/gpu_check.py", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Speed and memory, as ratios, on an idle machine. Names after `--` choose among tests/benchmarks."""
    for name in session.posargs or sorted(path.stem for path in Path("tests/benchmarks").glob("*.py")):
        session.run(sys.executable, f"tests/benchmarks/{name}.py", env={"PYTHONPATH": "tests"})
