"""Several files, chapters and tags from one request. What is written is read back by FFmpeg."""

from dataclasses import replace
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from harness import save, without_backends
from media import edited, encoded, needs_ffmpeg, probed
from replies import reads
from signals import chain, db, noise, part, rounds, step, strongest_hz, tone
from test_deliverables import SPEECH, two_speakers
from test_films import film, shown
from test_subcommands import command, recipe  # noqa: F401

from agent import Editor, replay
from agent.judging.attempts import judge
from agent.outcomes.comparison import Comparison
from agent.planner import replies
from agent.planner.observation import Observation
from agent.planner.targets import Converter
from agent.render import Renderer
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.errors import InputError
from tools.media import encoding, several_files
from tools.media.extras import Extras, OutputFile
from tools.media.reading import load, read
from tools.registry import all_tools

pytestmark = [needs_ffmpeg, pytest.mark.filterwarnings("ignore::UserWarning")]
HISS = noise(2, rms=0.0001)
# The second song begins with a note that is 35 dB softer than the rest.
ALBUM = chain(tone(300, 4), HISS, tone(900, 1.2, peak=0.0035), tone(500, 4), HISS, tone(700, 4))
THREE = chain(tone(300, 2), tone(500, 2), tone(700, 2))
MARKS = ("chapters", {"times_s": [0, 2, 4], "titles": ["Ünï & <one>", "A/B: two", "Three"]})
TAGS = {"title": "Épisode 4", "artist": "Night Shift", "date": "2026", "number": 4, "album": ""}


def tags_of(path):
    found = probed(path)
    texts = found["streams"][0].get("tags", {}) if path.suffix in (".ogg", ".opus") else found["format"].get("tags", {})
    return {name.lower(): text for name, text in texts.items()}


def chapters_of(path):
    return [(round(float(each["start_time"]), 1), each["tags"]["title"]) for each in probed(path)["chapters"]]


def test_songs_keep_their_first_note_and_every_sample(command, tmp_path):  # noqa: F811
    album = encoded(ALBUM, tmp_path / "album.flac", "-metadata title=Days -metadata artist=Us")
    done = command(recipe("split"))
    assert (done.returncode, "album.flac: verified" in done.stdout) == (0, True), done
    paths = sorted((tmp_path / "songs").iterdir())
    assert [path.name for path in paths] == ["album.01 Dawn.flac", "album.02 Noon.flac", "album.03 Dusk.flac"]
    assert [tags_of(paths[1])[name] for name in ("title", "track", "artist")] == ["Noon", "2/3", "Us"]
    songs = [read(path) for path in paths]
    assert np.array_equal(chain(*songs).samples, read(album).samples)
    assert db(part(songs[0], 4.1)) < -75 and strongest_hz(part(songs[1], 0, 2)) == pytest.approx(900, abs=2)
    assert "already done" in command(recipe("split")).stderr
    assert replay.main(["logs/songs.run", "--workers", "1"]) == 0
    paths[1].unlink()
    assert command(recipe("split")).returncode == 0 and sorted((tmp_path / "songs").iterdir()) == paths


def test_a_split_replaces_no_file_that_it_did_not_write(command, tmp_path):  # noqa: F811
    save(ALBUM, tmp_path / "album.wav")
    (tmp_path / "part.02.wav").write_text("mine")
    for _ in range(2):
        assert "Wrote part-2.01.wav, part-2.02.wav, part-2.03.wav (verified)" in (
            command("split album.wav --output part.wav").stdout
        )
    assert (tmp_path / "part.02.wav").read_text() == "mine" and not (tmp_path / "part.wav").exists()
    assert read(tmp_path / "part-2.02.wav").duration_s == pytest.approx(5.2 + 0.5, abs=0.06)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "would make 1"),
        ({"at": "chapters"}, "no chapters"),
        ({"times_s": [9]}, "not within the audio"),
        ({"times_s": [1], "titles": ["a", "b", "c"]}, "3 titles for 2 files"),
    ],
)
def test_a_split_that_cannot_be_made_writes_nothing(tmp_path, arguments, cause):
    result = edited(save(THREE, tmp_path / "a.wav"), tmp_path / "out.wav", ("split", arguments))
    assert (result.status, cause in result.notes[0], list(tmp_path.glob("out*"))) == ("failed", True, [])


@pytest.mark.parametrize("files_only", [True, False])
def test_a_split_that_fails_part_way_leaves_the_folder_as_it_was(tmp_path, monkeypatch, files_only):
    clip, source = load(save(THREE, tmp_path / "a.wav"))
    (folder := tmp_path / "parts").mkdir()
    (earlier := folder / "out.1.wav").write_text("from the run before")
    parts = tuple(OutputFile(str(n), (Span(0, 1000 * n),)) for n in (1, 2, 3))
    given = Take.of(clip, "audio1"), folder / "out.wav", {"audio1": source}, [], [earlier], Extras(parts, files_only)
    encode = encoding.encode

    def failing_last(tracks, *rest):
        encode(tracks, *rest)
        if tracks[0].clip.frames == 3000:
            raise ValueError("the encoder broke")

    with monkeypatch.context() as patched, pytest.raises(InputError, match=r"out\.3\.wav.*broke"):
        patched.setattr(encoding, "encode", failing_last)
        several_files.deliver(*given)
    assert (list(folder.iterdir()), earlier.read_text()) == ([earlier], "from the run before")
    paths = several_files.deliver(*given).paths
    assert [read(path).frames for path in paths] == [clip.frames] * (not files_only) + [1000, 2000, 3000]
    assert sorted(folder.iterdir()) == sorted(paths)


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".flac", ".mp3", ".m4a", ".opus", ".mka"])
def test_chapters_and_tags_are_made_and_follow_a_later_cut(tmp_path, suffix):
    old = "-metadata title=Old -metadata album=Gone -metadata comment=Stays" + " -id3v2_version 3" * (suffix == ".mp3")
    source, output = encoded(THREE, tmp_path / f"a{suffix}", old), tmp_path / f"b{suffix}"
    result = edited(source, output, MARKS, ("tag", TAGS), ("cut", {"target": {"first_s": 0.5}}))
    assert result.status == "verified", result.notes
    assert chapters_of(output) == list(zip([0, 1.5, 3.5], MARKS[1]["titles"], strict=True))
    found = tags_of(output)
    assert [found.get(name) for name in ("title", "artist", "date", "track", "album")] == [
        *("Épisode 4", "Night Shift", "2026", "4", None)
    ]
    assert found.get("comment") == tags_of(source).get("comment") and b"Old" not in output.read_bytes()[:2000]


def test_a_tag_that_did_not_reach_the_file_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("tools.media.tags.copy", lambda *_: None)
    result = edited(save(THREE, tmp_path / "a.wav"), tmp_path / "b.flac", MARKS, ("tag", {"title": "New"}))
    assert (result.status, result.notes) == ("incomplete", ["b.flac could not be given the title tag and the chapters"])


def test_the_recipe_for_chapters_gives_a_file_that_splits_at_them(command, tmp_path):  # noqa: F811
    save(THREE, tmp_path / "talk.wav")
    assert [command(recipe(tool)).returncode for tool in ("chapters", "tag")] == [0, 0]
    assert chapters_of(tmp_path / "tagged.mp3") == [(0, "Welcome"), (2, "News")]
    assert command("split tagged.mp3 --at chapters --output part.flac").returncode == 0
    news = tmp_path / "part.02 News.flac"
    assert (read(news).duration_s, tags_of(news)["artist"], chapters_of(news)) == (4, "Night Shift", [])


def test_the_parts_of_a_film_have_their_picture(tmp_path):
    edited(film(tmp_path / "film.mp4"), tmp_path / "clip.mp4", ("split", {"times_s": [2]}))
    assert [shown(tmp_path / f"clip.0{number}.mp4")[0] for number in (1, 2)] == [0, 50]


def test_a_split_is_undone_saved_and_edited_further(tmp_path):
    with Editor(without_backends(tmp_path)) as editor:
        session = editor.open(save(THREE, tmp_path / "a.wav"))
        session.apply(MARKS[0], **MARKS[1])
        session.apply("split", at="chapters")
        session.apply("pause", length_s=1, place={"at_s": 3})
        session = editor.reopen(session.save(tmp_path / "saved"))
        paths = session.export_files(tmp_path / "b.wav")
        assert [(path.name, read(path).duration_s) for path in paths][1:] == [
            *(("b.02 A B two.wav", 3), ("b.03 Three.wav", 2))
        ]
        assert session.undo() and session.undo()
        assert session.export_files(tmp_path / "c.wav") == [tmp_path / "c.wav"]
    assert len(chapters_of(tmp_path / "c.wav")) == 3


BANDS = {"vocals": (800, 1200), "bass": (60, 140)}
SONG = THREE.holding(sum(tone(hz, 6).samples for hz in (100, 400, 1000)))
TALK = SPEECH.say("good", 1, "thanks", 1, "morning")


def separate(clip, what, spans, candidate):
    stem = fakes.band(clip, *BANDS[what])
    return {"target": stem, "rest": clip.holding(clip.samples - stem.samples)}


def ears(**more):
    separator = SimpleNamespace(modes=tuple(BANDS), separate=separate)
    diarizer = SimpleNamespace(turns=two_speakers)
    return fakes.context(**{**SPEECH.adapters, "diarizer": diarizer, "stem_separator": separator, **more})


def test_stems_follow_a_later_cut_and_are_silent_where_the_mix_was_muted():
    later = [step("cut", target={"first_s": 1}), step("mute", target={"last_s": 1})]
    files = rounds(SONG, [step("split", at="stems")], later, context=ears()).extras.files
    found = {file.name: round(strongest_hz(part(file.clip, 0, 3))) for file in files}
    assert found == {"vocals": 1000, "bass": 100, "other": 400}
    assert all(file.clip.duration_s == 5 and db(part(file.clip, 4.1)) < -90 for file in files)


def test_each_speaker_gets_their_own_words():
    files = rounds(TALK, [step("split", at="speakers")], context=ears()).extras.files
    heard = {file.name: [word for *_, word in SPEECH.heard(TALK.gathered(file.spans))] for file in files}
    assert heard == {"Speaker 1": ["good", "morning"], "Speaker 2": ["thanks"]}


def test_chapters_begin_where_the_topic_changes_and_lose_a_word_that_is_bleeped_later():
    speech = fakes.ToneSpeech("flour", "yeast", "oven.", "goal", "pitch", "referee.")
    baking, football = ["flour", "yeast", "oven."] * 22, ["goal", "pitch", "referee."] * 22
    talk, context = speech.say(*baking, *football), fakes.context(**speech.adapters)
    made = rounds(talk, [step("chapters")], context=context).extras.chapters
    assert [each.start_s for each in made] == pytest.approx([0, 66 * 0.4], abs=0.15)
    assert [sorted(each.title.lower().split(", ")) for each in made] == [
        *(["flour", "oven", "yeast"], ["goal", "pitch", "referee"])
    ]
    bleep = step("bleep", target={"words": "yeast", "nth": [1]})
    assert rounds(talk, [step("chapters")], [bleep], context=context).extras.chapters[0].title == "Flour, ***, oven"
    assert "no change of topic" in rounds(speech.say(*baking * 2), [step("chapters")], context=context).runs[0].summary


def s(seconds):
    return ["", seconds, "s"]


def judged(clip, outcomes, spoil=lambda extras: extras):
    renderer = Renderer({"audio1": clip}, ears() if clip in (SONG, TALK) else fakes.context())
    before = rounds(clip)
    observation = Observation(("",), before, all_tools(), renderer.context)
    reading = replies.reading(reads(*outcomes), Converter(observation))
    after = renderer.render(before.plan.patched(reading.patch, 1))
    vars(after)["extras"] = spoil(after.extras)
    compared = Comparison(reading.outcomes, 1, before, after, renderer.context)
    return [each.standing for each in judge(reading.patch, reading, compared, {}).verdicts]


def second_file(**changes):
    return lambda own: replace(own, files=(own.files[0], replace(own.files[1], **changes), *own.files[2:]))


def merged(own):
    first, second, *rest = own.files
    return replace(own, files=(replace(first, spans=(Span(0, second.spans[0].end),)), *rest))


def late(own):
    return replace(own, chapters=tuple(replace(each, start_s=each.start_s * 1.2) for each in own.chapters))


@pytest.mark.parametrize(
    ("clip", "outcome", "standing", "spoil"),
    [
        (ALBUM, {"split": "silences"}, "met", merged),
        (ALBUM, {"split": "silences"}, "met", second_file(spans=(Span(130_000, 180_000),))),
        (ALBUM, {"split": "songs"}, "unproven", lambda own: replace(own, files=())),
        (ALBUM, {"split": "songs", "titles": ["a", "b", "c"]}, "met", second_file(tags={})),
        (THREE, {"split": "times", "times": [s(1), s(3)]}, "met", merged),
        (SONG, {"split": "stems"}, "unproven", second_file(clip=SONG)),
        (TALK, {"split": "speakers"}, "unproven", second_file(spans=(Span(0, 100),))),
        (THREE, {"chapters": "times", "times": [s(2)], "titles": ["Two"]}, "met", late),
        (THREE, {"tag": "title", "to": "New"}, "met", lambda own: replace(own, tags={"artist": "New"})),
    ],
)
def test_each_outcome_holds_and_fails_for_a_wrong_result(clip, outcome, standing, spoil):
    assert judged(clip, [outcome]) == [standing, "met"]
    assert judged(clip, [outcome], spoil)[0] == "failed"


def test_a_split_waits_for_the_other_edits_and_its_times_are_those_of_the_input():
    outcomes = [{"split": "times", "times": [s(4)]}, {"remove": {"first": s(1)}}, {"fade_out": "all"}]
    seen = []
    assert judged(THREE, outcomes, lambda own: seen.append(own) or own) == ["met"] * 4
    assert [file.spans[0].frames / THREE.rate_hz for file in seen[0].files] == [3, 2]


def test_plain_words_give_the_files_but_a_manifest_is_not_offered_a_split(llm, inside, tmp_path):
    save(ALBUM, tmp_path / "a.wav")
    flags = "--config", without_backends(tmp_path), "--llm-base-url", llm.url
    llm.replies.append(reads({"split": "silences"}, {"tag": "artist", "to": "Us"}))
    done = inside("--audio", "a.wav", "--instruction", "Split it at the silences, by Us.", *flags)
    assert (done.returncode, "a.edited.03.wav (verified)" in done.stdout) == (0, True), done
    assert tags_of(tmp_path / "a.edited.03.wav")["artist"] == "Us"
    context = replace(fakes.context(), mono_export=True)
    assert not any(kind.for_files for kind in Observation(("",), rounds(ALBUM), all_tools(), context).kinds)
