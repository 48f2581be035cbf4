"""Commands that the program prints, as the shells read them."""

import json
import shutil
import subprocess
import sys

import pytest
from support import command

import relightlab
from relightlab import RelightError
from relightlab.utils.shell import command_line

PATHS = [r"C:\Users\Ann Lee\runs\a", r"runs\a-1", r"\\server\my share\a", "D:\\my runs\\"]
WORDS = [
    *PATHS[:3],
    *(r"C:\Ann's (new) R&D\a;b", r"C:\a b\$HOME\%PATH%\c", "runs\\größe", "data.test=[a,b]", "@x", "#1", ""),
    *("--plugin=my plugin.py", 'name="a b"', "model.encoder={type: unet}", "hf://ann/relighter@v1"),
]


@pytest.fixture
def for_windows(monkeypatch):
    monkeypatch.setattr("relightlab.utils.shell.sys", type("sys", (), {"platform": "win32"}))


def received(shell, folder):
    (folder / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = command_line(sys.executable, "show.py", *WORDS)
    return json.loads(subprocess.check_output([*shell, line], cwd=folder))


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_sh_hands_on_every_word(tmp_path):
    assert received(["sh", "-c"], tmp_path) == WORDS


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell, as pwsh")
def test_powershell_hands_on_every_word(tmp_path, for_windows):
    assert received(["pwsh", "-NoProfile", "-Command"], tmp_path) == WORDS


def test_paths_are_quoted_as_python_quotes_them_for_windows(for_windows):
    assert command_line(*PATHS) == subprocess.list2cmdline(PATHS)


def test_cmd_sees_no_operator_and_no_variable(for_windows):
    line = command_line(*WORDS, "a|b>c^d")
    assert set("".join(line.split('"')[::2])).isdisjoint("&|<>^()") and "%PATH%" not in line


def test_hints_quote_their_paths(trained, tmp_path, cli, for_windows):
    stopped = shutil.copytree(
        trained.path, tmp_path / "my run", ignore=shutil.ignore_patterns("results.json")
    )
    for refused in (
        lambda: relightlab.Run(stopped).results,
        lambda: relightlab.compare(stopped),
        lambda: relightlab.run("copy_input", out=stopped),
    ):
        with pytest.raises(RelightError) as error:
            refused()
        assert f'`relightlab resume "{stopped}"`' in str(error.value)
    assert f'relightlab relight "{stopped}" PHOTO' in cli("relight", stopped, "-o", "a.png")[2]
    package = tmp_path / "my plugin"
    assert f'pip install -e "{package}"' in cli("new-plugin", "mine", "--out", package)[1]


def test_a_name_outside_the_code_page_of_a_pipe_is_no_crash(tmp_path):
    done = command("new-plugin", "mine", "--out", tmp_path / "光", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0 and "\\u5149" in done.stdout
