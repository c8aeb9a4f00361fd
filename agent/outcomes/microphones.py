"""Several microphones become one recording, or the sound is put in step with a picture."""

from typing import Literal

from agent.outcomes.amounts import Time
from agent.outcomes.kind import Call, Outcome, call, members
from agent.outcomes.located import Resolver
from agent.outcomes.whole_jobs import WholeJob
from tools.errors import ToolError
from tools.scene.target import Target, Text


class MixMicrophones(WholeJob):
    """The speakers' microphones are lined up, freed of bleed, levelled and mixed.

    They are inputs, or "all" for the channels or tracks of one. With tracks, each is delivered as a file too.
    """

    name, wording = "mix_microphones", "be in step, free of bleed, equally loud and mixed"
    tools = ("mix_microphones",)
    stage = "first"
    examples = (
        (
            "These are the two mics of an interview: sync them, fix the bleed and mix them down",
            "Mix the microphones.",
            {"mix_microphones": ["audio1", "audio2"]},
        ),
        (
            "Line up Mia's microphone and Tom's, and give me each speaker's track too",
            "Mix the microphones, and deliver the tracks.",
            {"mix_microphones": ["audio1", "audio2"], "names": ["Mia", "Tom"], "tracks": True},
        ),
        ("Remove the crosstalk between our microphones", "Mix the microphones.", {"mix_microphones": "all"}),
        ("Align the host's recording with the guest's, it drifts", "Mix the microphones.", {"mix_microphones": "all"}),
        ("Each channel is one mic, and they bleed into each other", "Mix the microphones.", {"mix_microphones": "all"}),
    )
    microphones: Target
    names: list[Text] | None = None
    tracks: bool | None = None

    @property
    def subject(self) -> str:
        return "the microphones"

    def route(self, audio: Resolver) -> list[Call]:
        inputs = list(dict.fromkeys(each.input for each in members(self.microphones) if each.input))
        inputs = inputs or (audio.inputs if len(audio.tracks) > 1 else [])
        files = [Target(input=name) for name in inputs] if len(inputs) > 1 else None
        on = inputs[0] if len(inputs) == 1 else None
        return call("mix_microphones", on, tracks=files, names=self.names, keep_tracks=self.tracks)


class SyncSound(WholeJob):
    """A separate recording is put in step under a film, or with "all" the sound moves against the picture."""

    name, wording = "sync_sound", "be in step with the picture"
    tools = ("sync_sound",)
    stage = "first"
    examples = (
        (
            "Use the lavalier recording in place of the camera's audio, in sync",
            "The lavalier, audio2, goes under the picture.",
            {"sync_sound": "audio2"},
        ),
        ("Replace the camera sound with the lav mic", "The lavalier goes under the picture.", {"sync_sound": "audio2"}),
        (
            "It runs 80 ms ahead of the video",
            "The sound is early, so it moves 80 ms later.",
            {"sync_sound": "all", "move": "later", "by": ["80 ms", 80, "ms"]},
        ),
        (
            "It lags 90 ms behind the video",
            "The sound is late, so it moves 90 ms earlier.",
            {"sync_sound": "all", "move": "earlier", "by": ["90 ms", 90, "ms"]},
        ),
        (
            "Fix the lip sync: the voice comes 120 ms too late",
            "The sound moves 120 ms earlier.",
            {"sync_sound": "all", "move": "earlier", "by": ["120 ms", 120, "ms"]},
        ),
        (
            "Delay the soundtrack by 0.3 s against the picture",
            "The sound moves 0.3 s later.",
            {"sync_sound": "all", "move": "later", "by": ["0.3 s", 0.3, "s"]},
        ),
    )
    recording: Target
    move: Literal["earlier", "later"] | None = None
    by: Time | None = None

    @property
    def subject(self) -> str:
        return "the sound"

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        if bool(self.move) != bool(self.by):
            raise ToolError('to move the sound, give both "move" and "by"')
        return [self]

    def route(self, audio: Resolver) -> list[Call]:
        offset_s = self.by.seconds() * (1 if self.move == "later" else -1) if self.by else None
        film = next((name for name in audio.inputs if name != self.recording.input), None)
        if not (self.recording.input and film):
            return call("sync_sound", offset_s=offset_s)
        return call("sync_sound", film, add=Target(input=self.recording.input), offset_s=offset_s)
