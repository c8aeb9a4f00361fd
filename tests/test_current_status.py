"""The status, the notes and the amounts that a person is shown are those of the audio as it stands."""

import pytest
from browsing import scripted_editor
from harness import run_item, save
from replies import reads
from signals import db, noise

from agent.session import amounts
from agent.session.steering import Steering

CLIP = noise(3)
TOO_LITTLE = {"tool": "volume", "change": "quieter", "db": 2}


@pytest.fixture
def editor(llm, tmp_path):
    with scripted_editor(llm, tmp_path) as opened:
        yield opened


@pytest.fixture
def item(llm, editor, tmp_path):
    """This item of a run was to be 12 dB quieter, and is 2 dB quieter."""
    llm.plans(TOO_LITTLE, expect={"quieter": "all", "db": 12})
    run_item(llm, tmp_path, CLIP, "Down 12 dB")
    (tmp_path / "run" / "run_meta.json").write_text('{"config": {}}')
    steering = Steering(editor.resume(tmp_path / "run"))
    assert steering.session.status == "incomplete"
    return steering


def test_a_line_that_is_mended_by_hand_holds_until_it_is_broken_again(editor, item, tmp_path):
    session = item.session
    item.set_amount("s1", "db", 7)
    assert session.status == "incomplete" and len(session.notes) == 1 and "7" in session.notes[0]
    item.set_amount("s1", "db", 12)
    assert (session.status, session.notes) == ("verified", ())
    again = Steering(editor.reopen(session.save(tmp_path / "saved")))
    again.set_amount("s1", "db", 20)
    assert again.session.status == "incomplete" and "20" in again.session.notes[0]
    again.undo()
    assert again.session.status == "verified"


def test_a_line_is_mended_by_an_instruction_and_not_by_an_unrelated_edit(llm, item):
    session = item.session
    item.apply("cut", target={"first_s": 0.5})
    assert session.status == "incomplete"
    llm.plans(TOO_LITTLE | {"db": 10})
    item.tell("Down another 10 dB")
    assert (session.status, session.notes) == ("verified", ())
    item.apply("volume", change="louder", db=5)  # The person has changed their mind.
    assert session.status == "verified"
    item.switch("s3", False)
    assert session.status == "incomplete"


def test_harm_stands_until_the_step_that_did_it_is_mended(llm, editor, tmp_path):
    llm.plans({"tool": "mute", "target": {"first_s": 2}}, expect={"muted": {"first": ["1 s", 1, "s"]}})
    run_item(llm, tmp_path, CLIP, "Mute the first 1 s")
    (tmp_path / "run" / "run_meta.json").write_text('{"config": {}}')
    steering = Steering(editor.resume(tmp_path / "run"))
    steering.apply("fade", direction="out", length_s=0.5)
    assert steering.session.status == "incomplete"
    steering.move_place("s1", 0, steering.rendering.output, CLIP.whole._replace(end=CLIP.rate_hz))
    assert (steering.session.status, steering.session.notes) == ("verified", ())


def test_a_failed_item_says_why_until_it_is_told_again(llm, editor, tmp_path):
    failed = run_item(llm, tmp_path, CLIP, "The planner has no reply to this").result
    (tmp_path / "run" / "run_meta.json").write_text('{"config": {}}')
    session = editor.resume(tmp_path / "run")
    assert (session.status, list(session.notes)) == ("failed", failed.notes)
    session.apply("reverse")
    assert (session.status, list(session.notes)) == ("incomplete", failed.notes)
    llm.plans(TOO_LITTLE)
    session.tell("Down 2 dB")
    assert (session.status, session.notes) == ("verified", ())


def test_a_declined_request_leaves_no_stray_sound(llm, editor):
    session = editor.open(CLIP.samples.T, rate_hz=CLIP.rate_hz)
    stray = [{"tool": "add", "sound": "beep"}, {"tool": "cannot", "reason": "no model makes that sound"}]
    llm.replies.append(reads({"add_sound": "dragon roar", "steps": stray}))
    result = session.tell("Add a dragon's roar")
    assert (result.status, result.changes, session.undo()) == ("unsupported", (), False)


def test_a_revision_that_drops_an_earlier_edit_says_so(llm, editor):
    session = editor.open(CLIP.samples.T, rate_hz=CLIP.rate_hz)
    session.apply("reverse")
    llm.plans(TOO_LITTLE | {"replaces": "s1"})
    result = session.tell("Down 2 dB")
    result = session.keep_attempt() if result.left_out else result
    assert [change.split(":")[0] for change in result.changes] == ["undid", "volume -2.0 dB"]


@pytest.mark.parametrize(
    ("tool", "arguments", "shown"),
    [
        ("volume", {"change": "quieter", "strength": "strong"}, {"db": 14.4}),
        ("equalise", {"band": "bass", "change": "boost"}, {"db": 10}),
        ("pause", {}, {"length_s": 1}),
        ("fade", {"direction": "out"}, {"length_s": 1}),
        ("pitch", {"change": "lower", "interval": "fifth"}, {"semitones": 7}),
        ("speed", {"change": "slower"}, {"factor": 0.741}),
        ("add", {"sound": "beep", "strength": "slight"}, {"db": -5.2}),
    ],
)
def test_an_amount_that_was_left_open_is_shown_in_its_unit_and_can_be_set(editor, tool, arguments, shown):
    steering = Steering(editor.open(CLIP.samples.T, rate_hz=CLIP.rate_hz))
    steering.apply(tool, **arguments)
    assert amounts.of(steering.sheet.rows[0]) == shown
    samples, ((name, value),) = steering.session.samples, shown.items()
    steering.set_amount("s1", name, value)
    assert len(steering.session.samples) == pytest.approx(len(samples), rel=0.002)
    assert db(steering.session.samples) == pytest.approx(db(samples), abs=0.1)
    steering.set_amount("s1", name, 2)
    assert amounts.of(steering.sheet.rows[0]) == {name: 2}


def test_a_file_that_was_cut_short_says_so(editor, tmp_path):
    path = save(CLIP, tmp_path / "a.wav")
    path.write_bytes(path.read_bytes()[:40000])
    (note,) = editor.open(path).notes
    assert note.startswith("a.wav: ")
