"""The manual names every policy key and command, and `--help` explains every option."""

import re
from pathlib import Path

from typer.main import get_command

from gateway.cli.main import app
from gateway.policy.model import Section

DOCS = Path(__file__).parents[2] / "docs"


def commands(group=None, path=()):
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def test_every_policy_key_is_documented():
    text = "".join((DOCS / f"{page}.md").read_text("utf-8") for page in ("policy", "budgets", "files", "sso"))
    code = " ".join(found[1] for found in re.findall(r"(?s)(`+)(.+?)\1", text))
    keys = {key for section in Section.__subclasses__() for key in section.model_fields}
    # Only a live source has this key.
    assert "assume_unique" in (DOCS / "sources.md").read_text("utf-8")
    assert keys - set(re.findall(r"\w+", code)) == {"assume_unique"}


def test_every_subcommand_is_listed():
    rows = re.findall(r"(?m)^\| `(\w+) (\w+(?:\\\|\w+)+)`", (DOCS / "commands.md").read_text("utf-8"))
    listed = {f"{group} {name}" for group, names in rows for name in names.split(r"\|")}
    assert listed == {name for name, _ in commands() if " " in name}


def test_every_command_and_option_has_help():
    assert [name for name, command in commands() if not command.help] == []
    assert [(name, it.name) for name, command in commands() for it in command.params if not it.help] == []


def test_the_options_that_the_manual_shows_exist():
    text = "\n".join(page.read_text("utf-8") for page in DOCS.rglob("*.md"))
    shown = {
        (name, option)
        for name, _ in commands()
        for line in re.findall(rf"gateway {name} ([^`#|\n]*)", text)
        for option in re.findall(r"(?<!\S)--[a-z][a-z-]+", line)
    }
    known = {
        (name, option)
        for name, command in commands()
        for it in command.params
        for option in (*it.opts, *it.secondary_opts, "--help")
    }
    assert shown and shown - known == set()
