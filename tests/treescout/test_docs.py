"""`python -m tests.treescout.test_docs` rewrites the command reference."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click
import pytest

import treescout
from treescout.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(page for pages in ("*.md", "docs/*.md", "models/*/*.md") for page in ROOT.glob(pages))
FEWEST_SHARED = 3  # options: fewer are quicker to read again than to look up
MOST_EXCEPTED = 3  # options: where all but so few are shared, those few are named
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(context):
    """The context of each command that is not a group."""
    if isinstance(context.command, click.Group):
        for name, child in sorted(context.command.commands.items()):
            yield from commands(click.Context(child, context, name, **child.context_settings))
    else:
        yield context


COMMANDS = {each.command_path: each for each in commands(click.Context(main, info_name="treescout"))}


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def options(context):
    """Each option's usage and help. Types and ranges are left to `--help`."""
    for option in context.command.params:
        if isinstance(option, click.Option) and not option.hidden:
            usage, text = option.get_help_record(context)
            text = re.sub(r"(; )?[\d.<=]*x[<>][\d.=]+(; )?", "", text).replace("[]", "")
            yield re.sub(r" (INTEGER|FLOAT)( RANGE)?$", " N", usage), " ".join(text.split())


def flags(some_options):
    return ", ".join(f"`{usage.split()[0]}`" for usage, _ in some_options)


def section(path, described_under):
    context = COMMANDS[path]
    arguments = " ".join(context.command.collect_usage_pieces(context)[1:])
    about = " ".join(context.command.help.split())
    homes = Counter(described_under[option] for option in options(context))
    other, count = next((home for home in homes.most_common() if home[0] != path), (None, 0))
    shared = [each for each in options(context) if count >= FEWEST_SHARED and described_under[each] == other]
    lines = [f"- `{usage}` {text}".strip() for usage, text in options(context) if (usage, text) not in shared]
    if shared:
        link, rest = (
            f"[{other}](#{anchor(other)})",
            [each for each in options(COMMANDS[other]) if each not in shared],
        )
        if 0 < len(rest) <= MOST_EXCEPTED:
            lines.append(f"- All the options of {link} except its {flags(rest)}")
        else:
            lines.append(f"- As for {link}: {flags(shared)}")
    parts = [f"## {path}", f"`{arguments}`: {about}" if arguments else about, "\n".join(lines)]
    return "\n\n".join(filter(None, parts)) + "\n"


def reference():
    """Options that several commands share are described once, under the one with the most options."""
    largest_first = sorted(COMMANDS, key=lambda path: -len(COMMANDS[path].command.params))
    described_under = {option: path for path in reversed(largest_first) for option in options(COMMANDS[path])}
    head = "# Commands\n\nData goes to standard output and messages to standard error.\n"
    return "\n".join([head, *(section(path, described_under) for path in COMMANDS)])


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == reference()


@each_page
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            assert heading in map(anchor, re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.M))


@each_page
def test_examples_use_commands_and_options_that_exist(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
    for example in re.findall(
        r"^(?:sudo (?:-u \w+ )?)?(treescout [^#\n]+)", blocks.replace("\\\n", ""), re.M
    ):
        (context,) = (each for path, each in COMMANDS.items() if f"{example} ".startswith(f"{path} "))
        known = {name for each in context.command.params for name in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", example)) <= known


@pytest.mark.parametrize("name", treescout.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(treescout, name).__name__ == name
    assert name in dir(treescout)
    assert f"`{name}" in (ROOT / "docs/log.md").read_text(encoding="utf-8")


def test_help_loads_nothing_heavy():
    check = "import sys, treescout.cli; assert not {'numpy', 'pydantic', 'cv2'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=False).returncode == 0


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(reference(), encoding="utf-8")
