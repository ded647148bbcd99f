"""What the README, the manual and the notebooks show is the public interface, so all of it must still parse."""

import ast
import dataclasses
import inspect
import json
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from io import StringIO
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import timehc_trl
from timehc_trl.cli import main
from timehc_trl.store.recipes import find_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*.ipynb"))]
SCRIPTS = {"timehc_grpo.py": ["train", "grpo"], "sft.py": ["train", "sft"], "generate_traces.py": ["traces"]}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def cells(page, kind):
    return ["".join(cell["source"]) for cell in json.loads(page.read_bytes())["cells"] if cell["cell_type"] == kind]


@cache
def tokens(page):
    text = "\n\n".join(cells(page, "markdown")) if page.suffix == ".ipynb" else page.read_text(encoding="utf-8")
    return MarkdownIt().enable("table").parse(text)


def inline(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def fenced(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


def commands(page):
    """The arguments of each `timehc` command that the page shows, also where it runs through a script."""
    script = re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace("\n", " "), "\n".join(fenced(page, "bash")))
    lines = script.replace("\\\n", " ").splitlines()
    lines += [code.content for code in inline(page, "code_inline") if code.content.startswith("timehc ")]
    for line in lines:
        for part in re.split(r" (?:&&|\|) ", line):
            words = shlex.split(part, comments=True)
            for position, word in enumerate(words):
                if word == "timehc" and not position:
                    yield words[1:]
                elif word.startswith("recipes/") and Path(word).name in SCRIPTS:
                    yield [*SCRIPTS[Path(word).name], *words[position + 1 :]]


@cache
def flags_of(*command):
    with redirect_stdout(StringIO()) as printed, pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    return {"--help", *re.findall(r"--\w+", printed.getvalue())}


@every_page
def test_each_command_has_the_flags_and_recipes_shown(page):
    for words in commands(page):
        has_subcommand = words[0] in ("data", "train") and words[1:] and not words[1].startswith("-")
        command = words[:2] if has_subcommand else ["train", "grpo"] if words[0] == "train" else words[:1]
        shown = {word.partition("=")[0] for word in words[1:] if re.match(r"--\w", word)}
        # `timehc check` passes training's flags on.
        assert shown <= flags_of(*command) | (flags_of("train", "grpo") if command == ["check"] else set()), words
        for before, word in pairwise(words):
            if before in ("--config", "study") and re.match(r"(recipes|paper|studies|testbed|benchmarks)/", word):
                assert find_recipe(word, studies=before == "study").is_file()


def programs(page):
    code = cells(page, "code") if page.suffix == ".ipynb" else fenced(page, "python")
    return ast.parse(re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", "\n".join(code)))


def accepts(function, keyword):
    if dataclasses.is_dataclass(function):
        return keyword in {field.name for field in dataclasses.fields(function)}
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


@every_page
def test_each_python_name_and_argument_shown_exists(page):
    nodes = list(ast.walk(programs(page)))
    imported = {
        alias.name: getattr(import_module(node.module), alias.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("timehc_trl")
        for alias in node.names
    }
    for call in nodes:
        if isinstance(call, ast.Call) and (function := imported.get(getattr(call.func, "id", None))):
            assert [word.arg for word in call.keywords if word.arg and not accepts(function, word.arg)] == []


def anchors(page):
    headings = [tokens(page)[at + 1].content for at, token in enumerate(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_each_link_leads_somewhere(page):
    links = [link.attrs["href"] for link in inline(page, "link_open")]
    links += [image.attrs["src"] for image in inline(page, "image")]
    broken = []
    for link in (link for link in links if "://" not in link):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_manual_names_every_export():
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in timehc_trl.__all__ if not re.search(rf"`{name}\b", manual)] == []


def test_rewards_data_and_help_start_without_torch():
    program = (
        "import sys, timehc_trl.cli, timehc_trl.commands.data; from timehc_trl import format_reward, load_examples"
    )
    subprocess.run([sys.executable, "-c", f"{program}; sys.exit('torch' in sys.modules)"], check=True)
