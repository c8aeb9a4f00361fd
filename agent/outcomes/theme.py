"""Music goes with a programme: as its intro and outro, or as a bed under all of it."""

from typing import Literal

from agent.outcomes import additions, amounts
from agent.outcomes.adding import Adding
from agent.outcomes.amounts import Loudness, Time
from agent.outcomes.comparison import Comparison
from agent.outcomes.fates import Fate
from agent.outcomes.kind import Call, Outcome, call, credit, seen, worst
from agent.outcomes.located import Resolver
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, envelope_db, sounding
from tools.audio.spans import Span, hull
from tools.checks import music_bed
from tools.result import Check
from tools.scene import pauses
from tools.scene.target import Target, Text

ALONE_S, UNDER_S, SAME_LENGTH_S = 2, 1, 0.5
DUCKED_DB, HEARD_DB = 8, 35


class ProgrammeMusic(Adding):
    music: Text
    clip: Target | None = None

    @classmethod
    def arguments(cls) -> list[str]:
        return sorted(super().arguments(), key=lambda name: name == "clip")

    @property
    def materials(self) -> list[Target]:
        return [self.clip] if self.clip else []

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        return [self.model_copy(update={"clip": Target(input=self.music)}) if self.music in audio.inputs else self]

    def call(self, audio: Resolver, **arguments: object) -> list[Call]:
        if not self.clip:
            return call(self.name, None, sound=self.music, **arguments)
        on = next((name for name in audio.tracks if name != self.clip.input and name in audio.inputs), None)
        return call(self.name, on, add=self.clip, **arguments)

    def is_there(self, compared: Comparison) -> Check:
        spans = additions.spans_of(self.clip, compared) if self.clip else compared.new_spans
        return additions.placed(None, spans, compared)


class ThemeMusic(ProgrammeMusic):
    """Intro or outro music, which is an input's name or a description, plays alone, ducks under speech and fades."""

    name, wording = "theme_music", "play alone, duck under the speech and fade"
    tools = ("theme_music",)
    examples = (
        ("Use audio2 as the intro and outro theme", "Theme music.", {"theme_music": "audio2", "where": "both"}),
        (
            "I want 8 seconds of intro music",
            "Intro music.",
            {"theme_music": "audio2", "where": "intro", "length": ["8 seconds", 8, "s"]},
        ),
    )
    where: Literal["intro", "outro", "both"]
    length: Time | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return self.call(audio, where=self.where, length_s=amounts.seconds(self.length))

    def measure(self, compared: Comparison) -> Check:
        if not (there := self.is_there(compared)).passed:
            return there
        ends = [end for end in ("intro", "outro") if self.where in (end, "both")]
        return worst([_framed(end == "outro", amounts.seconds(self.length), compared) for end in ends])


class MusicBed(ProgrammeMusic):
    """Music, which is an input's name or a description, loops under all of the speech, ducks under it and fades."""

    name, wording = "music_bed", "play throughout, duck under the speech and fade"
    tools = ("music_bed",)
    in_prompt, stage = False, "last"
    examples = (
        ("Lay audio2 under the whole show as a music bed", "A music bed.", {"music_bed": "audio2"}),
        (
            "Loop audio2 beneath my voice throughout, ducked 15 dB whenever I talk",
            "A music bed, 15 dB under the speech.",
            {"music_bed": "audio2", "under": ["15 dB", 15, "dB"]},
        ),
        ("Give the whole interview a music bed", "A music bed.", {"music_bed": "audio2"}),
        ("Put the second file under the talk, and duck it when we speak", "A music bed.", {"music_bed": "audio2"}),
        ("A ukulele bed with ducking", "A music bed.", {"music_bed": "ukulele music"}),
    )
    under: Loudness | None = None

    @property
    def under_db(self) -> float | None:
        return abs(self.under.number) if self.under and self.under.number else None

    def route(self, audio: Resolver) -> list[Call]:
        return self.call(audio, under_db=self.under_db)

    def measure(self, compared: Comparison) -> Check:
        if not (there := self.is_there(compared)).passed:
            return there
        if len(compared.outcomes) > 1:
            return seen(None, "it cannot be told from the other changes")
        track, output = compared.bases[0], compared.output.clip
        before, spoken = compared.tracks[track].clip, _spoken(compared)
        spoken = [Span(*(edge * output.rate_hz // before.rate_hz for edge in span)) for span in spoken]
        speech = before.converted(output.rate_hz, output.channels)
        bedded = music_bed.bedded(speech, spoken, self.under_db or music_bed.UNDER_DB, output)
        return bedded if self.clip else worst([bedded, additions.heard(self.music, compared.new_spans, compared)])


def _spoken(compared: Comparison) -> list[Span]:
    track = compared.bases[0]
    clip = compared.tracks[track].clip
    return pauses.speech_of(compared.audio.scene(track)) or sounding(clip) or [clip.whole]


def _framed(is_outro: bool, length_s: float | None, compared: Comparison) -> Check:
    before, spoken = compared.tracks[compared.bases[0]], _spoken(compared)
    least_s = min(ALONE_S, (length_s or 2 * ALONE_S) / 2)
    checks = [seen(False, "it never sounds under the speech")]
    for product in (run.product for run in compared.runs if run.product):
        places = Fate(before, spoken, product.take).places
        for start, layer in product.layers.values() if places else ():
            mix, talk = product.take.clip, hull(places)
            music = Clip.joined([mix.silence(start), layer]).fitted(mix.frames)
            speech_db = active_level_db(mix.gathered(places))
            if is_outro:  # An outro is an intro played backwards.
                music, talk = music.backwards(), Span(mix.frames - talk.end, mix.frames - talk.start)
            alone, under = music[Span(0, talk.start)], music[Span(talk.start, talk.start + mix.to_frames(UNDER_S))]
            heard = envelope_db(alone, 0.1) > speech_db - 15
            middle = Span(talk.start + talk.frames * 2 // 5, talk.end - talk.frames * 2 // 5)
            alone_s = alone.duration_s - 0.1 * int((envelope_db(alone, 0.1) > speech_db - 70).argmax())
            if heard.sum() * 0.1 < least_s:
                checks.append(seen(False, "it does not play alone", "amount"))
            elif length_s and abs(alone_s - length_s) > SAME_LENGTH_S:
                checks.append(seen(False, f"it plays alone for {alone_s:.1f} s", "amount"))
            elif level_db(under) < speech_db - HEARD_DB:
                continue
            elif level_db(under) > min(speech_db, active_level_db(alone)) - DUCKED_DB:
                checks.append(seen(False, "it does not duck under the speech", "amount"))
            elif level_db(music[middle]) > speech_db - HEARD_DB:
                checks.append(seen(False, "it goes on under all of the speech", "amount"))
            elif is_outro and not _fades(envelope_db(alone, 0.1).tolist(), active_level_db(alone)):
                checks.append(seen(False, "it does not fade", "amount"))
            else:
                checks.append(_still_alone(is_outro, least_s, compared, spoken))
    return max(checks, key=credit)


def _fades(backwards_db: list[float], full_db: float) -> bool:
    heard = [level for level in backwards_db if level > full_db - 50]
    return max(heard[:3]) < full_db - 10


def _still_alone(is_outro: bool, least_s: float, compared: Comparison, spoken: list[Span]) -> Check:
    """Measure that no later step took the music away again."""
    output = compared.output.clip
    if not (places := compared.fate(compared.bases[0], spoken).places):
        return seen(False, "the speech is gone")
    outside = Span(0, places[0].start) if not is_outro else Span(places[-1].end, output.frames)
    alone_s = 0.1 * float((envelope_db(output[outside], 0.1) > active_level_db(output) - 15).sum())
    return seen(alone_s >= least_s, f"it plays alone for {alone_s:.1f} s, ducks and fades", "amount")
