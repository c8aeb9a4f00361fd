"""Through every door, a person gets the parts that hold, can have the rest, and can choose another reading."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import fakes
import numpy as np
import pytest
from browsing import scripted_editor
from harness import save, without_backends
from replies import reads
from test_judging import LISTENERS, SCENE
from test_people import CLIP, SOFTER

from agent import AgentError, config, replay
from agent.assistant.calls import Calls
from agent.assistant.folders import Folders
from agent.batch import machine
from agent.models.clients import Models
from agent.outcomes.kind import all_kinds
from agent.runs import manifest, meta, summary
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from agent.runs.manifest import Outputs
from agent.web import actions
from agent.web.studio import Studio
from tools.media.reading import read

TWO_PARTS = reads({"reverse": "all"}, SOFTER)
SHRILL = [reads({"remove": {"said": "the shrill one", "is": ["whistle"]}}), {"fits": ["buzz"]}]
SMALL = {"guidance": {"full_manual": False, "review": False}}


@pytest.fixture
def editor(llm, tmp_path, monkeypatch):
    """Its route for reversing goes wrong, and it hears a whistle and a buzz."""
    plain = Models.context

    def context(models, settings, seed, trace, for_submission):
        backends = replace(fakes.context(**LISTENERS).backends, emit=trace.emit, keep=trace.keep)
        return replace(plain(models, settings, seed, trace, for_submission), backends=backends)

    monkeypatch.setattr(Models, "context", context)
    monkeypatch.setattr(all_kinds()["reverse"], "route", lambda own, _: own.call("echo"))
    with scripted_editor(llm, tmp_path, **SMALL) as editor:
        yield editor


def tools_of(session):
    return [step.tool for step in session.outcome.rendering.plan.steps]


def still_heard(clip):
    return [hz for hz in (3000, 5000) if fakes.present(clip, hz - 200, hz + 200).sum() > 20]


def one_file(editor, llm, tmp_path, clip, instruction, **job):
    """Edit as the one-file form does, in this process, where the route is wrong."""
    loaded = config.load(without_backends(tmp_path), {"keep_attempt": job.pop("keep_attempt", False)}, True)[0]
    item = manifest.checked("edit", [save(clip, tmp_path / "in.wav")], [instruction])
    folder, outputs = RunFolder(tmp_path / "run"), Outputs(tmp_path / "out.wav")
    job = Job(loaded, folder, editor._servers.start_all(), **job)
    result = process(replace(item, outputs=outputs), job)
    meta.write(folder, loaded, {}, [result], datetime.now(UTC))
    return result, summary.for_file(result, outputs)


def test_the_api_leaves_out_what_is_wrong_and_puts_it_back_on_request(llm, editor, tmp_path):
    session = editor.open(save(CLIP, tmp_path / "in.wav"))
    llm.replies += [TWO_PARTS]
    result = session.tell("Flip it, 6 dB down")
    assert (result.status, result.left_out, len(result.holds), tools_of(session)) == ("incomplete", True, 1, ["volume"])
    assert (session.keep_attempt().status, tools_of(session)) == ("incomplete", ["echo", "volume"])
    assert np.array_equal(editor.reopen(session.save(tmp_path / "saved")).samples, session.samples)
    assert session.undo() and tools_of(session) == []
    with pytest.raises(AgentError, match="nothing was left out"):
        session.keep_attempt()


def test_the_one_file_form_says_which_part_is_which(llm, editor, tmp_path):
    llm.replies += [reads({"reverse": "all"})]
    result, said = one_file(editor, llm, tmp_path, CLIP, "Flip it")
    assert result.status == "incomplete" and "Nothing was written" in said and not (tmp_path / "out.wav").exists()
    llm.replies += [TWO_PARTS]
    result, said = one_file(editor, llm, tmp_path, CLIP, "Flip it, 6 dB down")
    assert "This holds: The whole audio should be quieter" in said and "Left out:" in said and "--keep-attempt" in said
    assert np.allclose(read(tmp_path / "out.wav").samples, CLIP.samples / 2, atol=2e-3)
    assert replay.main([str(tmp_path / "run"), "--workers", "1"]) == 0
    llm.replies += [TWO_PARTS]
    assert len(one_file(editor, llm, tmp_path, CLIP, "Flip it, 6 dB down", keep_attempt=True)[0].changes) == 2


def test_a_terminal_is_asked_which_reading_was_meant_and_anything_else_is_only_told(llm, editor, tmp_path, monkeypatch):
    llm.replies += SHRILL * 2
    result, said = one_file(editor, llm, tmp_path, SCENE, "Lose the shrill one")
    assert (result.status, still_heard(read(tmp_path / "out.wav"))) == ("unverified", [5000])
    assert "It could also mean:" in said
    monkeypatch.setattr("builtins.input", lambda _: "2")
    result, _ = one_file(editor, llm, tmp_path, SCENE, "Lose the shrill one", ask=machine._ask_at_the_terminal)
    assert (result.status, still_heard(read(tmp_path / "out.wav"))) == ("verified", [3000])


def test_the_editor_and_an_assistant_can_choose_the_rival(llm, editor, tmp_path):
    llm.replies += SHRILL * 2
    with Studio(editor, tmp_path / "work") as studio:
        studio.begin([save(SCENE, tmp_path / "in.wav")])
        for action in ({"do": "tell", "text": "Lose the shrill one"}, {"do": "choose", "rival": 0}):
            studio.submit(actions.ANY.validate_python(action))
        studio.jobs.add("Waiting", lambda _: None).done.result()
        shown = json.loads(json.dumps(studio.view["work"]))
        assert (shown["status"], len(shown["steps"]), still_heard(studio.work.after.clip)) == ("verified", 1, [3000])
    calls = Calls(editor, Folders([tmp_path]), [], tmp_path / "assistant")
    calls.open(["in.wav"])
    assert len(calls.tell("Lose the shrill one")["rivals"]) == 1
    assert calls.choose(0)["status"] == "verified"
