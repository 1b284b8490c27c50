import json
import re
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text())]


def get_page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=get_page_name)
def test_documented_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    for code in EXAMPLE.findall(page.read_text()):
        exec(code, module.__dict__)


def test_every_page_is_linked_from_the_readme_and_the_menu():
    """`nox -s manual` checks the links."""
    menu = json.dumps(tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"])
    assert [get_page_name(page) for page in PAGES if f'"{get_page_name(page)}"' not in menu] == []
    readme = (ROOT / "README.md").read_text()
    assert [
        get_page_name(page)
        for page in ROOT.glob("docs/*.md")
        if f"({get_page_name(page)})" not in readme
    ] == []


def test_package_versions_match_the_changelog():
    release = re.search(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    for path in (ROOT / "pyproject.toml", *ROOT.glob("[pe]*/slr-*/pyproject.toml")):
        text = path.read_text()
        versions = re.findall(r'(?:^version = "|"slr-\S+~=)([\d.]+)', text, re.MULTILINE)
        assert set(versions) == {release}, path
