"""A long job is within the limits, gets a budget that fits it, and shows its progress."""

import io
import sys
import threading
from unittest.mock import patch

import numpy as np
import pytest
from harness import save, without_backends
from media import encoded
from signals import noise, rounds, step
from test_long_audio import long_from, on_disk_from

from agent import config
from agent.budget import Meter
from agent.config import Budgets
from agent.plan.steps import Plan, Step
from agent.runs import item, manifest
from agent.runs.folder import RunFolder
from agent.session.inputs import read_inputs
from agent.trace import audio
from agent.trace.writer import Trace
from tools.audio import progress
from tools.errors import InputError
from tools.media import containers, decoding, reading, writing


@pytest.mark.parametrize(("suffix", "subtype"), [(".wav", "PCM_16"), (".wav", "PCM_24"), (".aiff", "PCM_24")])
@pytest.mark.parametrize("channels", [9, 16, 32])
def test_each_channel_of_a_recorder_stays_in_its_place(tmp_path, channels, suffix, subtype):
    source = save(noise(0.5, 8000, channels), tmp_path / f"a{suffix}", subtype)
    clip = reading.read(source)
    rendering = rounds(clip, [step("cut", target={"last_s": 0.2}), step("normalise", peak_db=-20)])
    writing.write_like(rendering.output.clip, output := tmp_path / f"b{suffix}", source)
    written = reading.read(output)
    assert (written.channels, written.frames) == (channels, 2400)
    assert np.allclose(written.samples[:, :2000], clip.samples[:, :2000] * 0.1 / clip.peak, atol=0.01)


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".m4a", ".ogg", ".opus"])
def test_a_format_that_cannot_hold_so_many_channels_is_named(tmp_path, suffix):
    source = save(clip := noise(0.1, 48000, 16), tmp_path / "a.wav")
    with pytest.raises(InputError, match=rf"16 channels cannot be written as \{suffix}.*\.wav"):
        writing.write_like(clip, tmp_path / f"b{suffix}", source)


@pytest.mark.parametrize(
    ("name", "flags"), [("a.wav", ""), ("a.flac", ""), ("a.ogg", ""), ("a.mp3", "-write_xing 0"), ("a.aac", "")]
)
def test_a_file_that_is_too_long_is_refused_without_going_through_it(tmp_path, name, flags):
    path = encoded(noise(30, 16000), tmp_path / name, flags)
    with patch.multiple(reading, _PROBE_BYTES=8192, _PROBES=4):
        assert reading.checked_duration_s(path) == pytest.approx(30, rel=0.1)
        with (
            patch.object(reading, "MAX_DURATION_S", 15),
            patch.object(containers, "_signed_parts", None),
            patch.object(decoding.Decoder, "blocks", None),
            patch.object(containers, "opened", wraps=containers.opened) as opened,
            pytest.raises(InputError, match="longer than the limit"),
        ):
            reading.read(path)
    assert sum(call.args[1].end == path.stat().st_size and not call.args[1].start for call in opened.mock_calls) <= 1


@pytest.mark.parametrize(
    ("duration_s", "stated", "seconds", "storage_mb"),
    [(300, {}, 900, 2000), (600, {}, 2700, 2010), (600, {"seconds": 900}, 900, 2010)],
)
def test_budgets_grow_with_the_recording_unless_they_were_stated(tmp_path, duration_s, stated, seconds, storage_mb):
    more = []
    with Trace(tmp_path / "item", meter := Meter(Budgets(**stated), on_more_time=more.append)) as trace:
        read_inputs([save(noise(duration_s, 1000), tmp_path / "a.wav")], trace)
    assert (meter.budgets.seconds, meter.budgets.storage_mb, sum(more)) == (seconds, storage_mb, seconds - 900)


def quieter(folder, clip, **options):
    plan = Plan(steps=[Step(id="s1", tool="volume", args={"change": "quieter", "db": 6})])
    settings = config.load(without_backends(folder), one_file=True)[0]
    job = item.Job(settings, RunFolder(folder / "run"), output=folder / "b.wav", plan=plan, **options)
    return item.process(manifest.checked("edit", [save(clip, folder / "a.wav", "FLOAT")], [], False), job)


def test_whoever_would_kill_a_long_item_is_told_of_its_budget_before_the_edit(tmp_path):
    told = []
    result = quieter(tmp_path, noise(600, 1000), allow=lambda s: told.append((s, (tmp_path / "b.wav").exists())))
    assert (result.status, told) == ("verified", [(1800, False), (600 * item.DELIVERY_S_PER_S, False)])


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_result_is_both_exported_and_stored(tmp_path, has_room):
    with on_disk_from(100_000), patch.object(item, "_has_room_for_both", return_value=has_room):
        result = quieter(tmp_path, clip := noise(400, 1000))
    written = reading.read(tmp_path / "b.wav")
    assert result.status == "verified" and np.allclose(written.samples, clip.samples * 10**-0.3, atol=1e-6)
    assert audio.read(tmp_path / "run/items/edit", written.sha256).equals(written)
    assert result.totals.storage_bytes == 4 * clip.frames


class Screen(io.StringIO):
    def __init__(self, is_terminal, awaited):
        super().__init__()
        self.isatty, self.awaited, self.seen = lambda: is_terminal, awaited, threading.Event()

    def flush(self):
        if self.awaited in self.getvalue():
            self.seen.set()


@pytest.mark.parametrize(("is_terminal", "line"), [(False, "talk: compress, 50%"), (True, "\rcompress, 50%")])
def test_a_long_step_shows_its_progress_in_a_log_and_on_a_terminal(monkeypatch, is_terminal, line):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal, line))

    def slowly(clip, _):
        for number, _block in enumerate(clip.blocks(clip.frames // 2)):
            assert not number or screen.seen.wait(30)
        return clip

    quickly = patch.multiple(progress, QUIET_S=0, TERMINAL_EVERY_S=0.01, LOG_EVERY_S=0.01)
    with quickly, long_from(1000), patch("tools.edits.dynamics.limited", slowly), progress.logged("talk"):
        rounds(noise(130, 1000), [step("compress")])
    assert screen.getvalue().endswith(" \r" if is_terminal else "s so far)\n")


def test_a_short_item_writes_no_progress():
    with progress.logged("clip") as log:
        rounds(noise(120, 1000), [step("compress")])
    assert not log.is_long
