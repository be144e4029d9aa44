"""What holds for every page: its links, commands, options, extras and files exist."""

import re

import click
import pytest
import tomlkit

import spanwatch
from spanwatch.cli.main import main
from tests.manual.pages import CHECKOUT, GUIDES, PAGES, blocks, code_spans, read

OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def subcommands(command):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    return {name: command.get_command(context, name) for name in names}


def options(command):
    return {"--help", *(name for parameter in command.params for name in parameter.opts)}


def all_options(command):
    return options(command).union(*map(all_options, subcommands(command).values()))


def unknown_words(line):
    """Those of a `spanwatch ...` line that the command line lacks."""
    command = main
    for word in line.split()[1:]:
        if not isinstance(command, click.Group) or not word[0].islower():
            break
        if not (command := subcommands(command).get(word)):
            return {word}
    return set(OPTION.findall(line)) - options(command)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        target = (CHECKOUT / page).parent / path if path else CHECKOUT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_its_options_exist(page):
    scripts = [block.text for block in blocks(page) if block.language in ("sh", "console", "")]
    text = "\n".join([*scripts, *code_spans(page)]).replace("\\\n", "")
    lines = re.findall(r"^(?:\$ |sudo -u \w+ )?(spanwatch [^#|\n]*)", text, re.MULTILINE)
    assert {line: unknown_words(line) for line in lines if unknown_words(line)} == {}


def test_a_wrong_command_or_option_is_noticed():
    assert unknown_words("spanwatch train damage site.toml --out x --quick") == {"--quick"}
    assert unknown_words("spanwatch train bridge") == {"bridge"}


@pytest.mark.parametrize("page", GUIDES)
def test_an_option_that_a_guide_names_alone_exists(page):
    installer = set(OPTION.findall(read("spanwatch/kit/device/install.sh")))
    named = {option for span in code_spans(page) if span.startswith("--") for option in OPTION.findall(span)}
    assert named - all_options(main) - installer == set()


def test_the_extras_are_those_of_the_package():
    extras = set(tomlkit.loads(read("pyproject.toml"))["project"]["optional-dependencies"])
    manual = "".join(map(read, PAGES))
    named = re.findall(r"`(\w+)`\s+extra|\.\[([\w,]+)]", manual)
    assert {name for found in named for name in "".join(found).split(",")} <= extras
    for page in ("README.md", "docs/architecture.md"):
        assert extras - {"dev", "bench"} <= set(code_spans(page))


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if page not in read("README.md")] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_file_of_the_checkout_that_is_named_exists(page):
    folders = "benchmarks|converters|edge_runtime|examples|firmware_bridge|integrations|tests|trainer"
    paths = re.findall(rf"(?<![\w/])(?:{folders}|spanwatch(?=/cli|/\w+\.py))/[\w/.-]*\w", read(page))
    paths += [f"benchmarks/{name}.py" for name in re.findall(r"-m\s+benchmarks\.(\w+)", read(page))]
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []


def test_every_public_name_is_documented_and_loads():
    page = read("docs/reference/python-api.md")
    for name in dir(spanwatch):
        assert re.search(rf"\b{name}\b", page), name
        assert getattr(spanwatch, name).__name__ == name
