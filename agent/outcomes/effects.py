"""A part has an effect on it, is cleaned up, or is performed in another way."""

from typing import ClassVar, Literal, Self, get_args

from pydantic import model_validator

from agent.outcomes import amounts
from agent.outcomes.amounts import Frequency, Level
from agent.outcomes.comparison import Comparison
from agent.outcomes.fates import Aspect
from agent.outcomes.kind import Aimed, Call
from agent.outcomes.located import Resolver
from tools.edit import Strength
from tools.edits.restoring import Damage
from tools.edits.space import Side, Space
from tools.edits.tone import Band, PresetName
from tools.result import Check
from tools.scene.target import Target, Text

OWN_TOOLS = {"echo": "echo", "distortion": "distort", "compression": "compress"}


class Altered(Aimed):
    """Where `measurable` is set, its tool's claims show the outcome. Otherwise only a listener can."""

    measurable: ClassVar[bool] = False
    frees: ClassVar[tuple[Aspect, ...]] = ("level", "presence", "waveform", "pitch")
    adds = True

    def measure(self, compared: Comparison) -> Check:
        return compared.claimed(self) if self.measurable else compared.changed(self)


class Effect(Altered):
    """It has an effect: the reverb of a space, the sound of a device, or echo, distortion or compression."""

    name, wording = "add_effect", "have the effect: {kind}"
    tools = ("reverb", "sound_like", *OWN_TOOLS.values())
    examples = (
        ("Add reverb, like a concert hall", "Add a hall effect.", {"add_effect": "all", "kind": "hall"}),
        ("Make them sound like a phone call", "A telephone effect.", {"add_effect": "all", "kind": "telephone"}),
        ("As if through a loudspeaker in a stadium", "A megaphone effect.", {"add_effect": "all", "kind": "megaphone"}),
        ("Give it a vintage lo-fi quality", "An old record.", {"add_effect": "all", "kind": "gramophone"}),
        ("Apply room reverberation", "Add a room effect.", {"add_effect": "all", "kind": "room"}),
        ("Add a faint echo", "Add an echo effect.", {"add_effect": "all", "kind": "echo", "strength": "slight"}),
    )
    kind: Literal[Space, PresetName, "echo", "distortion", "compression"]
    strength: Strength | None = None

    def route(self, audio: Resolver) -> list[Call]:
        if self.kind in OWN_TOOLS:
            return self.call(OWN_TOOLS[self.kind], strength=self.strength)
        if self.kind in get_args(Space):
            return self.call("reverb", space=self.kind, strength=self.strength)
        return self.call("sound_like", style=self.kind)

    def measure(self, compared: Comparison) -> Check:
        # The tools for these show only that something changed.
        is_vague = self.kind in (*get_args(Space), "distortion", "robot")
        return compared.changed(self) if is_vague else compared.claimed(self)


class Equalise(Altered):
    """Its bass, mids or treble are changed. frequency is where the band ends or begins, or the centre of the mids."""

    name, wording, measurable = "equalise", "have its {band} changed ({change})", True
    tools = ("equalise",)
    examples = (
        ("More bass, it's thin", "More bass.", {"equalise": "all", "band": "bass", "change": "boost"}),
        (
            "High-pass filter at 80 Hz",
            "Remove the bass below 80 Hz.",
            {"equalise": "all", "band": "bass", "change": "remove", "frequency": ["80 Hz", 80, "Hz"]},
        ),
    )
    band: Band
    change: Literal["boost", "reduce", "remove"]
    by: Level | None = None
    frequency: Frequency | None = None

    def route(self, audio: Resolver) -> list[Call]:
        db = abs(self.by.number) if self.by and self.by.number and self.by.unit == "dB" else None
        hz, strength = self.frequency and self.frequency.hz, amounts.strength(self.by)
        return self.call("equalise", change=self.change, band=self.band, db=db, frequency_hz=hz, strength=strength)


class Pan(Altered):
    """It is heard from one side. With sweep, it travels there."""

    name, wording, measurable = "pan", "be panned to the {to}", True
    tools = ("pan",)
    examples = (("Pan it over to the right", "Pan all to the right.", {"pan": "all", "to": "right"}),)
    to: Side
    sweep: bool | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("pan", to=self.to, sweep=self.sweep)


class Denoise(Altered):
    """All background noise is gone, and clean speech is left."""

    name, wording = "denoise", "be free of noise"
    tools = ("denoise",)
    examples = (
        ("Static and background noise should go", "No noise.", {"denoise": "all"}),
        ("Improve the clarity of the recording, enhance it", "Clean speech.", {"denoise": "all"}),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("denoise")


class Dereverb(Altered):
    """The room's reverb or echo that was recorded is gone."""

    name, wording = "dereverb", "be drier"
    tools = ("dereverb",)
    examples = (("Remove the reverberation, it's too echoey", "No room echo.", {"dereverb": "all"}),)

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("dereverb")


class Repair(Altered):
    """Its damage is repaired: clipping, dropouts or lost bandwidth."""

    name, wording = "repair", "be repaired"
    tools = ("restore",)
    examples = (("Fix the clipped peaks", "Damage is mended.", {"repair": "all", "damage": "clipping"}),)
    damage: Damage | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("restore", fault=self.damage)


class Imitation(Altered):
    """The new manner is described, or copied from other audio."""

    frees = (*Altered.frees, "speed")
    to: Text | None = None
    like: Target | None = None

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if not (self.to or self.like):
            raise ValueError("give to or like")
        return self

    @property
    def detail(self) -> str:
        return f" like {self.like.described}" if self.like else f": {self.to}"


class ChangeVoice(Imitation):
    """Another person speaks or sings it: another sex, age or timbre, or the voice of other audio."""

    name, wording = "change_voice", "have another voice"
    tools = ("change_voice",)
    examples = (
        ("Convert her voice into an old man's", "Another voice.", {"change_voice": "all", "to": "old man"}),
        (
            "Have audio1 spoken with the timbre of audio2",
            "audio1 gets the voice of audio2.",
            {"change_voice": "audio1", "like": "audio2"},
        ),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("change_voice", voice=self.to, like=self.like)


class Restyle(Imitation):
    """The music has another genre, mood, mode or rhythm, or is like another piece."""

    name, wording = "restyle", "be in another style"
    tools = ("restyle",)
    examples = (
        ("Turn this song into a reggae version", "Another genre.", {"restyle": "all", "to": "reggae"}),
        ("The background music needs a sadder style", "Another mood.", {"restyle": {"sound": "music"}, "to": "sad"}),
        ("Rearrange it in a minor mode, as a waltz", "Another mode.", {"restyle": "all", "to": "minor waltz"}),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("restyle", style=self.to, like=self.like)


class Performed(Altered):
    frees = (*Altered.frees, "speed")
    to: Text


class Emotion(Performed):
    """It is said in another way. to is an emotion, or whisper, aloud, calm, lively, question or statement."""

    name, wording = "emotion", "be said in another way: {to}"
    tools = ("change_delivery",)
    examples = (
        ("The speaker's emotion should be furious", "Another emotion.", {"emotion": "all", "to": "furious"}),
        ("Have it whispered, in a hushed tone", "A whisper.", {"emotion": "all", "to": "whisper"}),
        ("End on a rising intonation", "It sounds like a question.", {"emotion": "all", "to": "question"}),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("change_delivery", style=self.to)


class Accent(Performed):
    """It is said with another accent. to may be "no"."""

    name, wording = "accent", "be said with {to} accent"
    tools = ("change_delivery",)
    examples = (("Give him a Scottish accent", "Another accent.", {"accent": "all", "to": "Scottish"}),)

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("change_delivery", style=f"{self.to.removesuffix(' accent')} accent")


class Stress(Altered):
    """These words are stressed."""

    name, wording = "stress", "be stressed"
    frees = Performed.frees
    tools = ("change_delivery",)
    examples = (('Put the emphasis on "mine"', "One word is stressed.", {"stress": {"words": "mine"}}),)

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("change_delivery", style="stress")


class Translate(Performed):
    """It is said in another language or dialect, in the same voice."""

    name, wording = "translate", "be said in {to}"
    tools = ("translate",)
    examples = (("Have the speech in Italian instead", "Another language.", {"translate": "all", "to": "Italian"}),)

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("translate", language=self.to)


class ChangeInstrument(Performed):
    """Another instrument plays the same notes."""

    name, wording = "change_instrument", "be played on {to}"
    tools = ("change_instrument",)
    examples = (
        (
            "Turn this guitar piece into a marimba one",
            "Another instrument.",
            {"change_instrument": "all", "to": "marimba"},
        ),
        (
            "Replace the saxophone with a clarinet, same melody",
            "Another instrument.",
            {"change_instrument": {"sound": "saxophone"}, "to": "clarinet"},
        ),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("change_instrument", instrument=self.to)


class ChangeLyrics(Performed):
    """Other words are sung in their place, to the same tune."""

    name, wording = "change_lyrics", 'be sung as "{to}"'
    tools = ("change_lyrics",)
    examples = (
        (
            "In the lyrics, sing 'night' where it says 'day'",
            "Other lyrics.",
            {"change_lyrics": {"words": "day"}, "to": "night"},
        ),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return [
            each._replace(args={"target": {}} | each.args) for each in self.call("change_lyrics", new_words=self.to)
        ]
