"""The manual: its examples run and show what they print, its links resolve, and its reference is complete.

A page's blocks run in order, in one namespace and one empty folder. A `python` block is executed, and so is each
`arraytree` line of an `sh` block. A `pycon` or `console` block also shows its output, in which `...` is any text.
"""

import doctest
import re
import shlex
from contextlib import ExitStack

import dask
import matplotlib.pyplot as plt
import pytest
from clusters import connected
from samples import ROOT

from arraytree import selfcheck
from arraytree.cli.main import COMMANDS as SUMMARIES
from arraytree.cli.main import main, make_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "examples/README.md"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
COMMANDS = make_command(SUMMARIES).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    yield
    plt.close("all")


@pytest.fixture
def machines(page, request, monkeypatch):
    """What a page's reader has: a GPU, or a Dask cluster that `Client()` finds."""
    if page.name == "gpu.md":
        request.getfixturevalue("card")
        monkeypatch.setattr(selfcheck, "ROWS", 90)
        monkeypatch.setattr(selfcheck, "CASES", selfcheck.CASES[:1])  # tests/cuda runs them all
    with ExitStack() as stack:
        if page.name == "large.md":
            client = stack.enter_context(connected(2, processes=False, protocol="tcp://"))
            stack.enter_context(dask.config.set(scheduler_address=client.scheduler.address))
        yield


def run_command(line, capsys):
    capsys.readouterr()
    status = main(shlex.split(line, comments=True)[1:])
    out, err = capsys.readouterr()
    assert status == 0, f"{line}\n{err}"
    return out


def run_session(code, names, page, line):
    session, report = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line), []
    session.globs = names  # a DocTest would keep a copy
    results = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY).run(
        session, out=report.append, clear_globs=False
    )
    assert results.attempted, f"the block at line {line} has no >>>"
    assert not results.failed, "".join(report)


@each_page
@pytest.mark.filterwarnings("ignore:Glyph", "ignore:FigureCanvasAgg", "ignore::PendingDeprecationWarning")
@pytest.mark.usefixtures("in_an_empty_folder", "machines")
def test_a_pages_examples_do_what_it_shows(page, capsys):
    text, names = read(page), {}
    for block in BLOCK.finditer(text):
        (language, code), line = block.groups(), text.count("\n", 0, block.start(2))
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), names)
        elif language == "pycon":
            run_session(code, names, page, line)
        elif language == "sh":
            for command in re.findall(r"^arraytree .*", code.replace("\\\n", ""), re.MULTILINE):
                run_command(command, capsys)
        elif language == "console":
            for step in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                command, shown = step.split("\n", 1)
                printed = run_command(command, capsys)
                assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), f"{command}\n{printed}"
        else:
            assert language == "text", f"mark the block at line {line} as python, pycon, sh, console or text"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the heading of each link within the project."""
    targets = [target.partition("#") for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


@each_page
def test_links_resolve(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {to for to, _ in links(PAGES[0])} == set()


def quoted(text):
    """The names and flags between backticks."""
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", text))))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_each_command_and_its_flags(name):
    sections = {section.split("\n")[0]: section for section in prose("docs/cli.md").split("\n## ")}
    (own,) = (section for heading, section in sections.items() if heading.startswith(f"`arraytree {name}"))
    options = COMMANDS[name].params
    flags = {flag for option in options for flag in option.opts + option.secondary_opts if flag.startswith("-")}
    assert flags - {"--output"} - quoted(own + sections["Files"]) == set()
