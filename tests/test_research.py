"""What a researcher changes and reads: prompts, settings, two runs side by side, and typed values."""

import json
import shlex

import pytest
from harness import save, without_backends, write_manifest
from replies import expects
from signals import chain, noise, tone
from test_deliverables import SPEECH, listening  # noqa: F401
from test_subcommands import recipe

from agent import AgentError, Editor, Word, replay
from agent.batch import pool
from agent.resources import PROMPTS_DIR


@pytest.fixture
def run(llm, inside, tmp_path, monkeypatch):
    monkeypatch.setenv(PROMPTS_DIR, "")
    monkeypatch.setattr(pool.Pool, "poll", lambda own: iter([pool.process(own.waiting.popleft(), own.job)]))
    save(noise(1), tmp_path / "a.wav")
    (tmp_path / "mine").mkdir()
    manifest = write_manifest(tmp_path, {"id": "a", "audio": "a.wav", "instruction": "Softer"})
    return lambda *flags: inside(
        *("--input", manifest, "--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--no-cache", *flags)
    )


def test_a_run_with_other_prompts_and_settings_is_told_from_the_first(run, llm, tmp_path, capsys):
    llm.replies += [expects({"quieter": "all"})] * 2
    assert run("--output-dir", "logs/shipped").returncode == 0
    (tmp_path / "mine/reading.md").write_text("Read it well, for $$5.\r\n$manual", "utf-8-sig")
    assert run("--output-dir", "logs/mine", "--prompts", "mine", "--set", "defaults.volume_db=4").returncode == 0
    assert [each["messages"][0]["content"].startswith("Read it well, for $5.\n") for each in llm.requests] == [0, 1]
    one, other = (
        json.loads((tmp_path / f"logs/{n}/run_meta.json").read_text())["prompts"] for n in ("shipped", "mine")
    )
    assert [name for name in one if one[name] != other[name]] == ["reading.md"]
    assert replay.main(shlex.split(recipe("replay"))[1:]) == 1
    assert "a: audio: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("raeding.md", "", "has raeding.md"),
        ("reading.md", "$manuel", "only $manual"),
        ("reading_examples.toml", "[[scenes]]\nscene = 1\nexamples = []", "needs [[scenes]]"),
    ],
)
def test_a_slip_in_the_prompts_stops_the_run_before_it_starts(run, tmp_path, name, text, cause):
    (tmp_path / "mine" / name).write_text(text)
    done = run("--prompts", "mine")
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_the_scene_and_the_words_are_those_of_the_edited_audio(listening, tmp_path):  # noqa: F811
    with Editor(without_backends(tmp_path)) as editor:
        session = editor.open(save(SPEECH.say("morning", 1, "good", 1.5, "thanks"), tmp_path / "talk.wav"))
        session.apply("cut", target={"first_s": 1})
        near = [pytest.approx(time_s, abs=0.1) for time_s in (0.5, 0.8, 2.4, 2.7)]
        assert session.spoken_words() == [Word("good", *near[:2], 1), Word("thanks", *near[2:], 2)]
        assert [(part.kind, part.spans_s) for part in session.scene()] == [
            *(("speaker", (tuple(near[:2]),)), ("speaker", (tuple(near[2:]),)))
        ]


def test_measurements_need_no_model(tmp_path):
    with Editor(without_backends(tmp_path)) as editor:
        session = editor.open(save(chain(tone(1000, 3, peak=0.1), tone(0, 1)), tmp_path / "a.wav"))
        found = session.measure()
        with pytest.raises(AgentError, match="no transcriber"):
            session.spoken_words()
    assert (found.duration_s, found.silences_s) == (4, ((3, 4),))
    assert [found.loudness_lufs, found.rms_db, found.peak_db] == pytest.approx([-23.1, -24.3, -20], abs=0.25)
