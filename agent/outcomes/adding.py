"""Something is added: a sound, speech, an instrument, a pause, or another input."""

from typing import Literal

from agent.outcomes import additions, amounts
from agent.outcomes.amounts import Loudness, Time
from agent.outcomes.comparison import SAME_LENGTH_S, Comparison
from agent.outcomes.kind import Call, Outcome, call, members, seen, worst
from agent.outcomes.located import Resolver
from tools.audio.levels import level_db
from tools.audio.spans import intersection, union
from tools.checks.music_bed import mixed_at
from tools.edit import Strength
from tools.result import Check
from tools.scene.target import Place, Target, Text

Volume = Literal["quiet", "loud"]
STRENGTHS: dict[Volume | None, Strength] = {"quiet": "slight", "loud": "strong"}


class Adding(Outcome):
    adds = True

    @property
    def subject(self) -> str:
        first = getattr(self, self.arguments()[0])
        return first.described if isinstance(first, Target) else f'"{first}"'

    @property
    def detail(self) -> str:
        return f" {place.described}" if (place := getattr(self, "at", None)) else ""


class AddSound(Adding):
    """A new sound or music, described in English, is heard at a place, during a part, or as a background."""

    name, wording = "add_sound", "be added"
    tools = ("add",)
    examples = (
        ("Put a siren in at 4 s", "Add a siren at 4 s.", {"add_sound": "siren", "at": ["4 s", 4, "s"]}),
        ("Append applause to finish", "Add applause at the end.", {"add_sound": "applause", "at": "end"}),
        (
            "Add calm flute background music",
            "Add flute music as a background.",
            {"add_sound": "calm flute music", "background": True},
        ),
        (
            "Insert a gong sound effect right after the word 'begin'",
            "Add a gong after the word begin.",
            {"add_sound": "gong", "at": {"after": {"words": "begin"}}},
        ),
    )
    sound: Text
    at: Place | None = None
    during: Target | None = None
    background: bool | None = None
    length: Time | None = None
    volume: Volume | None = None

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        if self.sound in audio.inputs:
            return [Overlay(clip=Target(input=self.sound), at=self.at, background=self.background)]
        if self.at and self.at.at_s is not None:  # A stated time is more exact than what goes on then.
            return [self.model_copy(update={"during": None})]
        return [self]

    def route(self, audio: Resolver) -> list[Call]:
        where = {"place": self.at, "during": self.during, "background": self.background}
        length_s, strength = amounts.seconds(self.length), STRENGTHS.get(self.volume)
        return call("add", None, sound=self.sound, length_s=length_s, strength=strength, **where)

    def measure(self, compared: Comparison) -> Check:
        spans = additions.own_spans(self, compared)
        place = Place(before=self.during) if self.during else self.at
        return worst([additions.heard(self.sound, spans, compared), additions.placed(place, spans, compared)])


class Say(Adding):
    """A new voice says these words. It is as described, or like a part."""

    name, wording = "say", "be said"
    tools = ("say",)
    examples = (
        (
            'Add a male voiceover at the top saying "Doors closing"',
            "A man says new words at the start.",
            {"say": "Doors closing", "voice": "man", "at": "start"},
        ),
    )
    words: Text
    voice: Text | None = None
    like: Target | None = None
    at: Place | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return call("say", new_words=self.words, voice=self.voice, like=self.like, place=self.at)

    def measure(self, compared: Comparison) -> Check:
        spans = additions.own_spans(self, compared)
        return worst([additions.placed(self.at, spans, compared), additions.said(self.words, compared)])


class InsertWords(Adding):
    """The speaker says these words too."""

    name, wording = "insert_words", "be said"
    tools = ("insert_words",)
    examples = (
        (
            "She should say 'very' before 'good'",
            "One more word.",
            {"insert_words": "very", "at": {"before": {"words": "good"}}},
        ),
    )
    words: Text
    at: Place

    def route(self, audio: Resolver) -> list[Call]:
        return call("insert_words", new_words=self.words, place=self.at)

    def measure(self, compared: Comparison) -> Check:
        spans = additions.own_spans(self, compared)
        return worst([additions.placed(self.at, spans, compared), additions.said(self.words, compared)])


class AddInstrument(Adding):
    """Drums, a harmony or an instrument play along, in time and in tune with the music."""

    name, wording = "add_instrument", "play along"
    tools = ("add_part",)
    examples = (
        ("Add a tambourine that follows the beat", "An instrument joins in.", {"add_instrument": "tambourine"}),
        ("Add a vocal harmony to the melody", "A harmony joins in.", {"add_instrument": "harmony"}),
    )
    instrument: Text
    during: Target | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return call("add_part", part=self.instrument, during=self.during)

    def measure(self, compared: Comparison) -> Check:
        place = Place(before=self.during) if self.during else None
        there = additions.placed(place, additions.own_spans(self, compared), compared)
        return worst([there, seen(None, "only a listener can tell whether it suits the music")])


class AddPause(Adding):
    """A new gap is inserted at this place."""

    name, wording = "add_pause", "be added {at}"
    tools = ("pause",)
    examples = (
        (
            "Pad the end with 2 s of silence",
            "Add a pause of 2 s at the end.",
            {"add_pause": "end", "length": ["2 s", 2, "s"]},
        ),
    )
    at: Place
    length: Time | None = None

    @property
    def subject(self) -> str:
        return f"a pause of {self.length.seconds():g} s" if self.length else "a pause"

    @property
    def detail(self) -> str:
        return ""

    def route(self, audio: Resolver) -> list[Call]:
        return call("pause", place=self.at, length_s=amounts.seconds(self.length))

    def measure(self, compared: Comparison) -> Check:
        output, spans = compared.output.clip, additions.own_spans(self, compared)
        if not (there := additions.placed(self.at, spans, compared, sounds=False)).passed:
            return there
        if level_db(output.gathered(spans)) > max(-80, level_db(output) - additions.SILENT_DB):
            return seen(False, "something sounds there")
        lasts_s = spans[0].frames / output.rate_hz
        right = not self.length or abs(lasts_s - self.length.seconds()) <= SAME_LENGTH_S
        return seen(right, f"it lasts {lasts_s:.1f} s", "amount")


class AddingClip(Adding):
    clip: Target

    @property
    def materials(self) -> list[Target]:
        return members(self.clip)

    def base(self, named: Target | None, audio: Resolver) -> str | None:
        """Return the input that receives the clip: the one that is named, or else the first of the others."""
        own = {each.input for each in self.materials}
        others = [name for name in audio.tracks if name not in own and name in audio.inputs]
        return named.input if named and named.input in others else next(iter(others), None)

    def measure(self, compared: Comparison) -> Check:
        place = getattr(self, "at", None)
        return worst([additions.placed(place, additions.spans_of(each, compared), compared) for each in self.materials])


class Overlay(AddingClip):
    """An input, or a part of one, sounds together with another. As a background it is quiet, and loops to the end."""

    name, wording = "overlay", "be laid over the audio"
    tools, for_inputs = ("mix",), True
    examples = (
        (
            "Mix the first file into the second, 7 s in",
            "Overlay audio1 onto audio2 at 7 s.",
            {"overlay": "audio1", "onto": "audio2", "at": ["7 s", 7, "s"]},
        ),
        (
            "Use the music of audio2 as the background of audio1",
            "Its music is laid under audio1.",
            {"overlay": {"sound": "music", "in": "audio2"}, "onto": "audio1", "background": True},
        ),
        (
            "audio2 is the noise, at an SNR of 5 dB",
            "Overlay audio2 at a signal-to-noise ratio of 5 dB.",
            {"overlay": "audio2", "onto": "audio1", "background": True, "snr": ["5 dB", 5, "dB"]},
        ),
    )
    onto: Target | None = None
    at: Place | None = None
    background: bool | None = None
    snr: Loudness | None = None

    def route(self, audio: Resolver) -> list[Call]:
        how = {"place": self.at, "background": self.background, "snr_db": self.snr.number if self.snr else None}
        return call("mix", self.base(self.onto, audio), add=self.materials, **how)

    def measure(self, compared: Comparison) -> Check:
        there = super().measure(compared)
        if not (there.passed and self.snr and self.snr.number is not None):
            return there
        track, output = self.base(self.onto, compared.audio) or compared.bases[0], compared.output.clip
        base = compared.tracks[track].clip.converted(output.rate_hz, output.channels)
        if len(compared.outcomes) > 1:
            return seen(None, "the signal-to-noise ratio cannot be measured through the other changes")
        spans = union(span for each in self.materials for span in additions.spans_of(each, compared))
        return mixed_at(base, intersection(spans, [base.whole]), self.snr.number, output)


class InsertClip(AddingClip):
    """An input, or a part of one, goes into another, and pushes the rest later."""

    name, wording = "insert_clip", "be inserted"
    tools, for_inputs = ("insert",), True
    examples = (
        (
            "Splice clip 2 into clip 1 following the word 'go'",
            "Insert audio2 into audio1 after the word go.",
            {"insert_clip": "audio2", "at": {"after": {"words": "go"}}, "into": "audio1"},
        ),
    )
    at: Place
    into: Target | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return call("insert", self.base(self.into, audio), add=self.materials, place=self.at)
