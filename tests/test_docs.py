import re
import shlex
from pathlib import Path

import pytest

import zoo
from zoo import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
]


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_python_examples_run_and_print(code, capsys, request):
    request.addfinalizer(lambda: zoo.ALGORITHMS.pop("hill_climber", None))
    exec(code, {"__name__": "example"})
    assert re.search(r"\d", capsys.readouterr().out)


COMMANDS = [
    command.replace("python train.py", "zoo train").replace("python enjoy.py", "zoo enjoy")
    for page in PAGES
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
    for command in re.findall(r"^(?:zoo|python \w+\.py).*", block, re.M)
]


@pytest.mark.parametrize("command", COMMANDS)
def test_shell_examples_are_valid_commands(command, monkeypatch):
    _, name, *arguments = shlex.split(command, comments=True)
    monkeypatch.setattr(f"zoo.cli.{name}.run", lambda args: 0)
    assert cli.main([name, *arguments]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
