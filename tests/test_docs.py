"""The manual: its examples run, its links lead somewhere, and what it lists is current."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, without_backends
from signals import db

import agent
from agent import config
from agent.main import COMMANDS
from agent.runs import manifest
from tools import registry
from tools.media.reading import read

sys.path.insert(0, str(ROOT / "scripts"))
import document_commands

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
TUNE = read(ROOT / "examples/tune.flac")
SECOND = TUNE.rate_hz


def blocks(page, language):
    return [text for kind, text in FENCED.findall(PAGES[page].read_text("utf-8")) if kind == language]


def commands(page):
    """Return the arguments of each call of the console script."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("audio-editing-agent ")]


def prose(path):
    return FENCED.sub("", path.read_text("utf-8"))


def anchors(path):
    """Name the headings as GitHub does."""
    headings = re.findall(r"^#+ (.+)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scripted_editor(llm, tmp_path, monkeypatch, checkout):
    """Make a bare `Editor()` use the scripted planner and no audio model."""
    editor, settings = agent.Editor, {"planner": {"base_url": llm.url}, "cache": False}
    monkeypatch.setitem(vars(agent), "Editor", lambda: editor(without_backends(tmp_path), settings))


def test_the_python_examples_edit_save_and_reopen(llm, scripted_editor, capsys):
    first, second, _ = blocks("python.md", "python")
    llm.plans({"tool": "volume", "change": "quieter", "db": 6})
    llm.replies.append({"meaning": "A question", "answer": "Eight seconds."})
    names = {}
    exec(first, names)
    assert capsys.readouterr().out.splitlines()[:4] == ["understood", "planned", "edited", "checked"]
    assert (names["result"].status, names["answer"]) == ("verified", "Eight seconds.")

    exec(second, names)
    assert f"# {capsys.readouterr().out}" in second
    faded, plain = (read(Path(name)).samples for name in ("faded.flac", "without-fade.flac"))
    assert db(plain) - db(TUNE.samples) == pytest.approx(-6, abs=0.01)
    assert np.array_equal(faded[:, : 5 * SECOND], plain[:, : 5 * SECOND])
    assert db(faded[:, -SECOND // 2 :]) < db(plain[:, -SECOND // 2 :]) - 6


def test_the_example_tool_inverts_its_target_alone(scripted_editor):
    registry.all_tools()
    exec(blocks("python.md", "python")[-1], {})
    registry.all_tools.cache_clear()
    try:
        with agent.Editor() as editor:
            session = editor.open("examples/tune.flac")
            assert session.apply("invert", target={"first_s": 2}).status == "verified"
    finally:
        del registry._TOOLS["invert"]
        registry.all_tools.cache_clear()
    middle, rest = slice(SECOND // 2, SECOND), slice(3 * SECOND, None)
    assert np.array_equal(session.samples.T[:, middle], -TUNE.samples[:, middle])
    assert np.array_equal(session.samples.T[:, rest], TUNE.samples[:, rest])


def test_the_tutorials_first_edit_prints_what_it_shows(checkout, inside):
    Path("plan.json").write_text(blocks("tutorial.md", "json")[0])
    done = inside(*commands("tutorial.md")[0][1:])
    assert (done.returncode, done.stdout) == (0, blocks("tutorial.md", "text")[0])
    assert db(read(Path("softer.flac")).samples[:, :SECOND]) - db(TUNE.samples[:, :SECOND]) == pytest.approx(
        -6, abs=0.1
    )


def test_the_example_manifest_and_plan_can_be_used(checkout, inside):
    records, plan = blocks("formats.md", "json")
    Path("test.jsonl").write_text(records)
    items, faults = manifest.read(Path("test.jsonl"))
    assert ([item.id for item in items], faults) == (["a", "b"], [])
    Path("plan.json").write_text(plan)
    inside("--audio", "examples/tune.flac", "examples/chime.wav", "--plan", "plan.json", "--output-dir", "run")
    result = json.loads(Path("run/items/edit/result.json").read_text())
    assert (result["status"], len(result["changes"])) == ("verified", 2)


@pytest.mark.parametrize("text", blocks("configuration.md", "toml"), ids=lambda text: text.splitlines()[0])
def test_an_example_config_loads(text, tmp_path):
    (tmp_path / "own.toml").write_text(text)
    assert config.load(str(tmp_path / "own.toml"))[0].name == "own"


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_accept_the_flags_that_a_page_gives_them(page):
    for command, *arguments in commands(page):
        arguments = ["0" if each.startswith("$") else each for each in arguments]
        assert not document_commands.parser_of(command).parse_known_args(arguments)[1]


def test_the_lists_of_flags_are_up_to_date():
    page = PAGES["commands.md"].read_text("utf-8")
    assert [block[2] for block in document_commands.BLOCK.finditer(page)] == list(COMMANDS)
    assert page == document_commands.current(page), "run: python scripts/document_commands.py"


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_and_anchor_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        path = PAGES[page].parent / name if name else PAGES[page]
        assert path.is_file(), link
        assert not anchor or anchor in anchors(path), link


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\]\(docs/([\w-]+\.md)\)", prose(PAGES["README.md"]))) == PAGES.keys() - {"README.md"}
