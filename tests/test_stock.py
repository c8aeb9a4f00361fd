"""Ready-made sounds and instruments. Packages come from a stand-in for apt-get, so nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from harness import command, save, without_backends, write_manifest
from signals import chain, db, failures, noise, part, recording, rounds, step, strongest_hz, tone, unsupported

from agent.runs.folder import RunFolder
from agent.trace import reader
from tools.backends import registries
from tools.backends.adapters import sound_list
from tools.backends.adapters.packaged_sounds import PackagedSounds
from tools.backends.adapters.sampler import Sampler
from tools.errors import BackendError, InputError
from tools.generate import stock
from tools.media import sound_library
from tools.music import arranging
from tools.music.soundfont import DRUM_KIT, SoundFont

TUNE, ROOM, SAMPLER = recording("tune.flac"), noise(3, rms=0.01), Sampler()
A_MINOR = [0, 2, 3, 5, 7, 8, 10]  # in semitones from A
# Like the real one, it finds no package until it has lists, which a user without root must keep elsewhere.
APT_GET = """#!/bin/sh
echo "$*" >> "{folder}/calls"
for last; do :; done
case "$*" in
  *Dir::State::Lists*update) ;;
  *Dir::State::Lists*download*) cp "{folder}/$last.deb" . ;;
  *) echo "E: Unable to locate package $last" >&2; exit 100 ;;
esac
"""


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Publish a package with a kitten at 900 Hz and an owl at 500 Hz. Return a function that counts its downloads."""
    if not shutil.which("dpkg-deb"):
        pytest.skip("dpkg-deb is not here")
    if os.path.exists(f"/usr/share/{sound_list.SCRATCH.folder}"):  # noqa: PTH110
        pytest.skip("the real package is installed, and would be used")
    folder = tmp_path / "apt"
    (animals := folder / "root/usr/share" / sound_list.SCRATCH.folder / "Animal").mkdir(parents=True)
    save(chain(tone(0, 0.3), tone(900, 0.5)), animals / "Kitten.wav")
    save(tone(500, 0.5), animals / "Owl.wav")
    (folder / "root/DEBIAN").mkdir()
    (folder / "root/DEBIAN/control").write_text("Package: scratch\nVersion: 1\nArchitecture: all\n")
    subprocess.run(["dpkg-deb", "--build", folder / "root", folder / "scratch.deb"], check=True, capture_output=True)
    (folder / "apt-get").write_text(APT_GET.format(folder=folder))
    (folder / "apt-get").chmod(0o755)
    (folder / "calls").touch()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AGENT_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: (folder / "calls").read_text().count("update")


def context(events=None, sounds=None, **adapters):
    return fakes.context(events, sounds, sound_finder=PackagedSounds(), note_player=SAMPLER, **adapters)


def added(clip, tool, context, **args):
    rendering = rounds(clip, [step(tool, **args)], context=context)
    output = rendering.output.clip
    return output.holding(output.samples - clip.fitted(output.frames).samples), failures(rendering)


def chosen(events):
    return next(event for event in events if event.event == "chosen")


def share_in(clip, notes):
    power, hz = np.abs(np.fft.rfft(clip.mono())) ** 2, np.fft.rfftfreq(clip.frames, 1 / clip.rate_hz)
    return power[1:][np.isin(np.round(12 * np.log2(hz[1:] / 440)) % 12, notes)].sum() / power.sum()


def test_a_package_is_fetched_once_and_its_sound_is_credited(downloads):
    events = []
    kitten, _ = added(ROOM, "add", context(events), sound="a soft meow of a kitten", place={"at_s": 1})
    assert strongest_hz(part(kitten, 1.05, 1.4)) == pytest.approx(900, abs=10)
    assert not part(kitten, 0, 0.99).any()
    assert (chosen(events).licence, chosen(events).source[-22:]) == ("CC-BY-SA-3.0", "Debian package scratch")
    assert strongest_hz(added(ROOM, "add", context(), sound="owls hooting")[0].samples) == pytest.approx(500, abs=10)
    assert downloads() == 1


@pytest.mark.parametrize(
    "sound", ["kitten purring", "owl and kitten", "thunderstorm", "door slam", "jazz piano", "violin and drums music"]
)
def test_a_near_miss_is_refused_without_a_download(downloads, sound):
    matcher = SimpleNamespace(similarities=lambda text, others: [0.8] * len(others))
    assert "nothing here makes" in unsupported(ROOM, "add", context(text_matcher=matcher), sound=sound)
    assert downloads() == 0


def test_a_paraphrase_or_an_imitation_has_to_be_recognised_by_ear(downloads):
    matcher = SimpleNamespace(similarities=lambda text, others: [0.9 * (each == "owl") for each in others])
    deaf = context(text_matcher=matcher, event_detector=fakes.BandDetector(nothing=(7000, 7500)))
    deaf.backends.adapters["event_detector"].likeness = lambda clip, description: 0
    assert not added(ROOM, "add", deaf, sound="owl")[1]
    for sound in ("tawny owl", "applause"):
        assert "not recognised" in added(ROOM, "add", deaf, sound=sound)[1][0]


def test_the_users_library_wins(downloads, tmp_path):
    (tmp_path / "own").mkdir()
    save(tone(2000, 0.5), tmp_path / "own/owl.wav")
    owl, _ = added(ROOM, "add", context(sounds=sound_library.read(tmp_path / "own")), sound="owl")
    assert (strongest_hz(owl.samples), downloads()) == (pytest.approx(2000, abs=10), 0)


def test_without_apt_the_soundfont_stands_in_or_the_package_is_named(downloads, monkeypatch):
    monkeypatch.setenv("PATH", "")
    bell = PackagedSounds().find("doorbell")
    assert bell["licence"] == "GPL-2.0"
    assert strongest_hz(part(bell["clip"], 0, 0.55)) > strongest_hz(part(bell["clip"], 0.65, 1.5))
    reason = unsupported(ROOM, "add", context(), sound="owl")
    assert "Debian package scratch, but apt-get is not on this machine" in reason


def test_a_file_that_the_package_no_longer_has_is_named(downloads):
    with pytest.raises(BackendError, match=r"scratch has no usr/gone\.wav"):
        registries.from_debian("scratch", "usr/gone.wav")


def test_each_phrase_leads_to_its_own_sound():
    sounds = PackagedSounds().names()
    finder = SimpleNamespace(names=lambda: sounds, find=lambda name: {"name": name})
    for phrases in sounds:
        for phrase in phrases:
            assert stock.sound(fakes.context(sound_finder=finder), phrase)[0]["name"] == phrases[0]


@pytest.mark.parametrize("name", ["piano", "cello", "flute", "guitar", "trumpet", "clarinet"])
def test_a_note_is_in_tune_and_starts_on_time(name):
    (instrument,) = arranging.instruments(name)
    clip = SAMPLER.play(instrument.program, [(0.5, 1, 60, 0.8)])["clip"]
    assert db(fakes.band(clip, 250, 273).samples) > db(fakes.band(clip, 100, 220).samples) + 10
    harmonic = strongest_hz(clip.converted(16000, 1).samples) / 261.6
    assert harmonic == pytest.approx(round(harmonic), rel=0.01)
    assert not part(clip, 0, 0.499).any()
    assert db(part(clip, 0.5, 0.8)) > db(clip.samples[:, -300:]) + 30


def test_a_held_note_outlasts_its_sample():
    clip = SAMPLER.play(19, [(0, 12, 60, 0.8)])["clip"]
    assert db(part(clip, 10, 11.5)) == pytest.approx(db(part(clip, 1, 2.5)), abs=3)


def test_a_file_that_is_no_soundfont_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a SoundFont"):
        SoundFont(save(ROOM, tmp_path / "a.wav"))


@pytest.mark.parametrize("name", ["cello", "piano chords", "soft strings", "flute and harp"])
def test_an_instrument_accompanies_in_key_and_only_where_it_is_asked_to(name):
    events = []
    new, failed = added(TUNE, "add_part", context(events), part=name, during={"start_s": 2})
    assert not failed
    assert share_in(new, A_MINOR) > 0.85
    assert not part(new, 0, 1.95).any()
    assert chosen(events).licence == "GPL-2.0"


def test_claps_fall_on_the_beat_and_a_style_is_not_faked():
    new, failed = added(TUNE, "add_part", context(), part="hand claps")
    assert not failed
    assert all(db(part(new, at_s, at_s + 0.1)) > db(part(new, at_s - 0.15, at_s - 0.05)) + 10 for at_s in (1, 2.5, 4))
    for name in ("funky guitar", "bass clarinet", "bagpipes"):
        assert "nothing here plays" in unsupported(TUNE, "add_part", context(), part=name)


def test_background_music_is_played_on_the_instrument_that_is_named():
    (violin, _), (cello, _) = (added(ROOM, "add", context(), sound=f"sad {name} music") for name in ("violin", "cello"))
    assert violin.frames == ROOM.frames
    assert db(fakes.band(cello, 100, 300).samples) > db(fakes.band(violin, 100, 300).samples) + 15


def test_music_played_in_pieces_is_the_same_music(monkeypatch):
    def played():
        return stock.played(context(), [arranging.PIANO], arranging.progression("calm", 8, 0), 8)["clip"].samples

    whole = played()
    monkeypatch.setattr(stock, "PIECE_S", 3)
    assert db(played() - whole) < db(whole) - 60


@pytest.mark.parametrize("first", ["owl", "doorbell"])
def test_a_run_replays_without_the_packages(downloads, tmp_path, first):
    bindings = {"sound_finder": "packaged_sounds:PackagedSounds", "note_player": "sampler:Sampler"}
    text = "".join(f'[[backends.{role}]]\nadapter = "tools.backends.adapters.{to}"\n' for role, to in bindings.items())
    steps = [("add_part", {"part": "cello"}), ("add", {"sound": first}), ("add", {"sound": "harp music"})]
    plan = {"steps": [{"id": f"s{n}", "tool": tool, "args": args} for n, (tool, args) in enumerate(steps, 1)]}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    save(TUNE, tmp_path / "a.wav")
    manifest = write_manifest(tmp_path, {"id": "a", "audio": "a.wav"})
    done = subprocess.run(
        command("--input", manifest, "--config", without_backends(tmp_path, text), "--plan", "plan.json"), cwd=tmp_path
    )
    run = RunFolder(tmp_path / "logs/test.plan")
    assert done.returncode == 0
    assert len([event for event in reader.read(run.item("a")) if event.event == "chosen" and event.licence]) == 3
    for name in ("cache", "apt"):
        shutil.rmtree(tmp_path / name)
    assert subprocess.run([sys.executable, "-m", "agent.replay", run.root], cwd=tmp_path).returncode == 0


def test_the_soundfont_has_every_note_that_an_instrument_is_given():
    font = SAMPLER._font
    for program, low, manner in arranging.INSTRUMENTS.values():
        keys = [low] if manner == "hits" else range(low - 12 * (manner == "broken"), low + 20)
        preset = font._presets[(DRUM_KIT, 0) if program == DRUM_KIT else (0, program)]
        assert all(any(font._sounding(preset, key, 90)) for key in keys), program
