"""--debug through a real pseudo-terminal, and without one; and --dry-run."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from xml.etree import ElementTree

import numpy as np
import pexpect
import pytest
from conftest import serving
from harness import agent, command, run_item, save, without_backends, write_manifest
from hypothesis import given
from hypothesis import strategies as st
from replies import expects, line_for, steps
from signals import db, noise, part

from agent import config, debug, replay
from agent.budget import Meter
from agent.challenge.submission.command import submit
from agent.debug import arguments, console
from agent.plan import plan_file
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.session.session import Session
from agent.trace import reader
from tools.context import Context
from tools.errors import InputError
from tools.media.reading import read

QUIETER = {"tool": "volume", "change": "quieter", "db": 6, "target": {"start_s": 2, "end_s": 3}}
LOST = QUIETER | {"target": {"start_s": 20, "end_s": 30}}
ASKED = "Down 6 dB from 2 to 3 s"
TRICK = "\x1b]0;title\x07<b>\u202e"
READY = "\x1b[?2004h"  # a prompt turns bracketed paste on once it has the terminal


class Terminal:
    def __init__(self, folder, *flags):
        environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "PYTHONIOENCODING": "utf-8"}
        environment["PATH"] = f"{folder}{os.pathsep}{environment['PATH']}"
        environment |= {"LINES": "50", "COLUMNS": "200"}  # inherited ones would outrank the terminal's size
        program, *rest = command("--debug", *flags)
        self.child = pexpect.spawn(program, rest, 120, cwd=folder, env=environment, dimensions=(50, 200))
        self.child.delaybeforesend = None
        self.raw = ""

    def read(self, until=READY):
        self.child.expect_exact(until)
        self.raw += (text := self.child.before.decode())
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", text)

    def press(self, keys, until=READY):
        self.child.send(keys)
        return self.read(until)

    def __call__(self, line):
        """What the command printed, without its own echo."""
        return self.press(f"{line}\r").partition("\n")[2]

    def leave(self, keys):
        text = self.press(keys, pexpect.EOF)
        self.child.close()
        assert "Traceback" not in self.raw
        return self.child.exitstatus, text


@pytest.fixture
def clip(tmp_path):
    return read(save(noise(4), tmp_path / "a.wav"))


@pytest.fixture
def flags(llm, tmp_path, clip):
    return "--config", without_backends(tmp_path), "--llm-base-url", llm.url


@pytest.fixture
def terminal(tmp_path, flags):
    opened = []

    def start(*more):
        opened.append(Terminal(tmp_path, *flags, *more))
        opened[-1].opening = opened[-1].read()
        return opened[-1]

    yield start
    for each in opened:
        each.child.close(force=True)


@pytest.fixture
def typed(llm, tmp_path, clip, monkeypatch, capsys):
    """A session in this process, with the lines in place of a keyboard. Gives its folder and what it printed."""

    def run(lines, *instructions, plan=None, **settings):
        keys = iter(lines)

        class Keyboard:
            def prompt(self, *_, **__):
                line = next(keys)
                return (line() or "") if callable(line) else line

        monkeypatch.setattr(console, "prompter", lambda _: Keyboard())
        monkeypatch.setattr(console, "attended", lambda: True)
        loaded = config.load(without_backends(tmp_path), {"planner": {"base_url": llm.url}, **settings})[0]
        item = manifest.checked("a", [tmp_path / "a.wav"], list(instructions), instructed=not plan)
        folder = RunFolder(tmp_path / "debug")
        assert debug.main(item, loaded, folder, None, plan) == 0
        printed = capsys.readouterr().out
        assert "Traceback" not in printed
        assert replay.main([str(folder.root), "--workers", "1"]) == 0
        return folder, printed

    return run


def gain_db(output, clip, start_s, end_s):
    return db(part(output, start_s, end_s)) - db(part(clip, start_s, end_s))


def test_a_person_steps_looks_mends_and_delivers(llm, tmp_path, clip, terminal):
    (tmp_path / "ffplay").write_text('#!/bin/sh\nfor last; do :; done\ncp "$last" played.wav\n')
    (tmp_path / "ffplay").chmod(0o755)
    llm.replies += [TRICK]
    llm.plans(LOST, expect=line_for(QUIETER))
    tty = terminal("--audio", "a.wav", "--instruction", f"{ASKED} {TRICK}", "--output", "out.flac")
    assert "<b>" in tty.opening
    assert not llm.requests
    assert "4.00 s" in tty("scene")
    assert re.search(r"\\u001b]0;title\\u0007<b>\\u202e.*\[1] the requirements", tty("step"), re.DOTALL)
    assert "s1 volume change=quieter db=6.0 target.start_s=20.0 target.end_s=30.0" in tty("")
    shown = tty("prompt")
    assert all(line in shown for each in llm.requests[-1]["messages"][:-3] for line in each["content"].split("\n"))
    assert json.loads(shown.partition("--- reply\n")[2])["outcomes"][0]["steps"] == [LOST]
    assert re.search(r"s1 could not run.*it lasts 4\.00 s", tty("s"), re.DOTALL)

    assert "[4] s1 was edited by hand" in tty("set s1 target.start_s=2 target.end_s=3")
    assert re.search(r"ok +changed: volume changed the audio", tty("checks s1"))
    tty("edit s1")
    assert "end_s=3.0 scale=2" in tty.press(" scale=2\r").split("edited by hand")[1]
    assert "[4]" in tty("back")
    assert "mute target.first_s=1" in tty.press("mut\t target.fir\t1\r")
    assert "Playing s1" in tty("play s1 2-3")
    assert db(read(tmp_path / "played.wav").samples) - db(part(clip, 2, 3)) == pytest.approx(-6, abs=0.2)
    assert "Playing s1" in tty.press("\x1b[A\r")  # the up arrow
    before, after = re.findall(r"mid   (.*)", tty("compare"))
    assert (before[10] != " ", after[10], after[70]) == (True, " ", before[70])
    assert after[115] < before[115]

    llm.plans({"tool": "reverse"})
    tty("tell Flip it")
    assert "round 3 ended: verified" in tty("continue")
    for line in ("save plan kept.json", 'save s1 "step one.wav"', "save both.svg"):
        assert "Wrote" in tty(line)
    assert tty.leave("done\r")[0] == 0
    assert "\x1b]0;" not in tty.raw and "\u202e" not in tty.raw

    output = read(tmp_path / "out.flac")
    forwards = output.holding(output.samples[:, ::-1])
    assert not part(forwards, 0.1, 0.9).any()
    assert gain_db(forwards, clip, 2.1, 2.9) == pytest.approx(-6, abs=0.01)
    assert np.array_equal(part(forwards, 3.1, 3.9), part(clip, 3.1, 3.9))
    assert np.array_equal(part(read(tmp_path / "step one.wav"), 0, 2), part(clip, 0, 2))
    assert len(ElementTree.parse(tmp_path / "both.svg").findall("{*}image")) == 2
    folder = RunFolder(tmp_path / "logs/out.flac.debug")
    applied = Session({"audio1": clip}, Context(), Meter())
    applied.follow(plan_file.read(tmp_path / "kept.json"))
    assert applied.outcome.rendering.output.clip.sha256 == reader.read(folder.item("edit"))[-1].output
    assert replay.main([str(folder.root), "--workers", "1"]) == 0


def test_ctrl_c_pauses_then_interrupts_and_ctrl_d_leaves_without_writing(llm, tmp_path, terminal):
    asked, release = threading.Semaphore(0), threading.Semaphore(0)

    def slowly(_):
        asked.release()
        release.acquire(timeout=120)
        return expects(line_for(QUIETER))

    llm.replies += [slowly, slowly]
    tty = terminal("--audio", "a.wav", "--instruction", ASKED, "--output", "out.wav")
    tty.press("drop everything\x03")
    tty.child.send("continue\r")
    assert asked.acquire(timeout=120)
    tty.press("\x03", "Pausing")
    assert "Interrupted" in tty.press("\x03")
    release.release()
    tty.child.send("continue\r")
    assert asked.acquire(timeout=120)
    tty.press("\x03", "Pausing")
    release.release()
    assert re.search(r"\[1] the requirements.*meaning: Make it so, as asked", tty.read(), re.DOTALL)
    assert "round 1 ended: verified" in tty("continue")
    status, text = tty.leave("\x04")
    assert (status, "out.wav was not written" in text, (tmp_path / "out.wav").exists()) == (0, True, False)
    assert "error" not in tty.raw
    assert plan_file.read(tmp_path / "logs/out.wav.debug/items/edit/plan.json").steps[0].args["db"] == 6


def test_being_told_to_end_at_the_prompt_keeps_the_work(tmp_path, terminal):
    tty = terminal("--audio", "a.wav", "--instruction", "Anything", "--output-dir", "debug")
    tty("reverse")
    tty.child.kill(signal.SIGTERM)
    assert tty.leave("")[0] == 130
    result = RunFolder(tmp_path / "debug").result("edit")
    assert (result.status, len(result.changes)) == ("unverified", 1)
    assert result.notes == ["the session ended before this was done: Anything"]


def test_without_a_terminal_it_runs_through_as_a_run_would_and_is_refused_for_submission(llm, tmp_path, flags, capsys):
    llm.plans(LOST, QUIETER)
    llm.plans({"tool": "reverse"})
    llm.replies *= 2
    path = write_manifest(tmp_path, {"id": "a", "audio": "a.wav", "instruction": [ASKED, "Flip it"]})
    silent, held_open = os.pipe()
    line = command("--debug", "--input", path, *flags)
    done = subprocess.run(line, cwd=tmp_path, stdin=silent, capture_output=True, text=True, timeout=120)
    os.close(silent), os.close(held_open)
    assert (done.returncode, "no terminal" in done.stdout) == (0, True), done.stderr
    root, debugged = tmp_path / "logs/test.debug", len(llm.requests)
    plain = run_item(llm, tmp_path, noise(4), ASKED, "Flip it")

    def story(events):
        return [(e.event, getattr(e, "output", None), getattr(e, "cached", None)) for e in events]

    assert story(reader.read(root / "items/a")) == story(plain.events)
    assert llm.requests[:debugged] == llm.requests[debugged:]
    assert submit(root, tmp_path / "upload", None, {}) == 1
    assert "made by a person" in capsys.readouterr().err


MISTAKES = {
    "stpe": "Did you mean step?",
    "back 99": 'there is no stop "99"; there is 0 to 3',
    "step 3": "takes no arguments",
    "set s9 db=1": 'there is no step "s9"',
    "set s1": "usage: set STEP",
    "set s1 db=loud": "db: Input should be a valid number",
    "set s1 db=NaN": "db: Input should be a finite number",
    "set s1 gain=3": 'volume has no argument "gain"',
    "set s1 scale=0": "scale: Input should be greater than 0",
    "set s1 target.start_s=50 target.end_s=60": "cannot run, so nothing was changed",
    'set s1 target={"start_s": ': "is not valid JSON",
    "set s1 target.words=two words": "expected KEY=VALUE",
    "edit s1 measure": "only inspects",
    "drop s1 s7": 'there is no step "s7"',
    "reverse on=audio5": 'no audio called "audio5"',
    "transcribe": "needs a backend that this config lacks",
    "call revers": "Did you mean reverse?",
    "tell": "there is no instruction",
    "prompt 1": 'there is no prompt "1"',
    "play s1.added": 'there is no audio "s1.added"',
    "compare 9-12": "lasts 4.00 s",
    "save! a.wav": "is an input",
    "save plain.toml": "must end in",
    "save there.json": "Use save! to overwrite it",
    "save 'open.wav": "no file name",
    "save! debug/items/a/plan.json": "own records",
    "save a.wav/b.wav": "a.wav",
}


def test_a_mistake_is_explained_and_leaves_the_round_where_it_was(llm, tmp_path, clip, typed, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "there.json").write_text("mine")
    llm.plans(QUIETER)
    folder, printed = typed(["s", "s", "s", *MISTAKES, "help", "help volume", "trace", "trace 1", "c", "done"], ASKED)
    errors = re.findall("^error: (.*)", printed, re.MULTILINE)
    for error, wanted in zip(errors, MISTAKES.values(), strict=True):
        assert wanted in error
    assert (folder.result("a").status, len(llm.requests)) == ("verified", 1)
    assert not any(event.event == "plan_given" for event in reader.read(folder.item("a")))
    assert ((tmp_path / "there.json").read_text(), read(tmp_path / "a.wav").sha256) == ("mine", clip.sha256)


def test_going_back_delivers_an_earlier_step_and_the_trace_says_so(llm, clip, typed):
    llm.replies += [expects(line_for(QUIETER), {"reversed": "all"}), steps(QUIETER, {"tool": "reverse"})]
    folder, printed = typed(["c", "back 3", "step", "back", "stops", "done"], ASKED)
    assert "> [3] s1 ran" in printed
    assert gain_db(read(folder.audio("a")), clip, 2.1, 2.9) == pytest.approx(-6, abs=0.01)
    events = reader.read(folder.item("a"))
    assert [[step.id for step in each.plan.steps] for each in events if each.event == "plan_given"] == [["s1"]]
    assert [each.step.id for each in events if each.event == "tool_call" and not each.cached] == ["s1", "s2"]
    assert folder.result("a").status == "unverified"


def test_a_round_can_be_reworded_and_a_waiting_one_builds_on_a_persons_plan(llm, clip, typed):
    llm.plans({"tool": "reverse"})
    llm.plans(LOST)
    llm.plans(QUIETER)
    lines = ["s", "s", "s", "again Make it so, as askedfter", "s", "drop s1", "cut target.first_s=1", "c", "done"]
    folder, _ = typed(lines, "Flip it", ASKED)
    assert "Make it so, as askedfter" in llm.requests[2]["messages"][-1]["content"]
    output, left = read(folder.audio("a")), clip.holding(part(clip, 1, 4))
    assert (folder.result("a").status, output.duration_s) == ("verified", 3)
    assert gain_db(output, left, 2.1, 2.9) == pytest.approx(-6, abs=0.01)  # on the clock that the person left
    assert gain_db(output, left, 1.1, 1.9) == pytest.approx(0, abs=0.01)


def test_neither_time_at_the_prompt_nor_a_call_by_hand_is_charged(llm, typed, monkeypatch):
    now = time.monotonic
    llm.plans(QUIETER)
    lines = ["s", lambda: monkeypatch.setattr(time, "monotonic", lambda: now() + 5000), "measure", "beats", "c", "done"]
    result = typed(lines, ASKED, budgets={"seconds": 900, "tool_calls": 1})[0].result("a")
    assert (result.status, result.seconds < 900, result.totals.tool_calls) == ("verified", True, 1)


def test_the_captioner_answers_a_question(typed):
    with serving() as listener:
        listener.replies += [f"A hiss.{TRICK}"]
        _, printed = typed(["ask What's that, a = b?", "quit"], ASKED, captioner={"base_url": listener.url})
    assert listener.requests[0]["messages"][-1]["content"][1]["text"] == "What's that, a = b?"
    assert ("A hiss." in printed, "\x1b" in printed) == (True, False)


def test_a_session_starts_from_a_saved_plan_and_the_earlier_one_is_kept(tmp_path, typed):
    (tmp_path / "mine.json").write_text('{"steps": [{"id": "s1", "tool": "reverse", "round": 7}]}')
    typed(["mute target.first_s=1", "done"], plan=plan_file.read(tmp_path / "mine.json"))
    folder, printed = typed(["quit"], ASKED)
    assert "The earlier session is now in" in printed
    kept = plan_file.read(folder.root / "earlier/1/items/a/plan.json").steps
    assert [(step.id, step.tool, step.round) for step in kept] == [("s1", "reverse", 1), ("s2", "mute", 2)]
    assert replay.main([str(folder.root / "earlier/1"), "--workers", "1"]) == 0
    with pytest.raises(InputError, match="lies where this session writes"):
        debug.main(manifest.checked("b", [folder.audio("a")], ["x"]), config.load("small")[0], folder, None, None)


def test_what_a_step_removed_is_drawn_where_it_had_been(typed):
    _, printed = typed(
        ["cut target.start_s=2 target.end_s=3", "compare s1.removed", "compare input 3-4", "quit"], ASKED
    )
    whole, removed = re.findall(r"mid   (.*)", printed)[:2]
    assert "s     |3.00" in printed
    heard = [column / len(whole) for column, bar in enumerate(removed) if bar != " "]
    assert (heard[0], heard[-1]) == pytest.approx((0.5, 0.75), abs=0.03)


KEYS = st.sampled_from(["target", "db", "words", "nth"])
VALUES = st.recursive(
    st.text() | st.sampled_from(["true", "null", "NaN", "6"]) | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(KEYS, VALUES))
def test_arguments_read_back_as_they_are_shown(values):
    assert arguments.parse(arguments.typed(values)) == values


def test_a_dry_run_gives_a_plan_that_can_be_applied_and_writes_nothing(llm, tmp_path, flags):
    llm.plans({"tool": "reverse"})
    llm.plans(QUIETER)
    before = set(tmp_path.rglob("*"))
    done = agent(tmp_path, "--dry-run", "--audio", "a.wav", "--instruction", "Flip it", "--instruction", ASKED, *flags)
    assert (done.returncode, set(tmp_path.rglob("*"))) == (0, before)
    assert "s2 volume change=quieter db=6.0" in done.stderr
    (tmp_path / "plan.json").write_text(done.stdout)
    assert [step.tool for step in plan_file.read(tmp_path / "plan.json").steps] == ["reverse", "volume"]


def test_a_dry_run_goes_on_past_an_item_with_no_plan(llm, tmp_path, clip, capsys):
    llm.replies += [400]
    llm.plans({"tool": "reverse"})
    loaded = config.load(without_backends(tmp_path), {"planner": {"base_url": llm.url}})[0]
    items = [manifest.checked(name, [tmp_path / "a.wav"], ["Flip it"]) for name in "ab"]
    assert debug.dry_run(items, loaded, None, False) == 1
    printed = capsys.readouterr()
    assert (printed.out, "a: no plan" in printed.err) == ("b:\n  s1 reverse\n", True)
