"""`python -m tests.treescout.test_docs` rewrites the command reference."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import treescout
from treescout.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/[A-Z]*.md"))]


def sections(command, context):
    if isinstance(command, click.Group):
        for name, child in sorted(command.commands.items()):
            yield from sections(child, click.Context(child, context, name, terminal_width=100))
    else:
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"


def reference():
    head = "# Commands\n\nData goes to standard output and messages to standard error.\n"
    return "\n".join([head, *sections(main, click.Context(main, info_name="treescout"))])


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", treescout.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(treescout, name).__name__ == name
    assert name in dir(treescout)
    assert f"`{name}" in (ROOT / "docs/python.md").read_text(encoding="utf-8")


def test_help_loads_nothing_heavy():
    check = "import sys, treescout.cli; assert not {'numpy', 'pydantic', 'cv2'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=False).returncode == 0


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(reference(), encoding="utf-8")
