"""Define the capabilities that a backend can be bound to.

A clip may have any rate and channel count, and times count from its start.
"""

from typing import Literal, Protocol, TypedDict, get_args

from tools.audio.clip import Clip

VOICE_DETECTOR, TRANSCRIBER, DIARIZER, EVENT_DETECTOR = "voice_detector", "transcriber", "diarizer", "event_detector"
SPEECH_SEPARATOR, STEM_SEPARATOR, SOUND_SEPARATOR = "speech_separator", "stem_separator", "sound_separator"
SOUND_MAKER, MUSIC_MAKER, TEXT_MATCHER = "sound_maker", "music_maker", "text_matcher"
SPEAKER, SPEECH_EDITOR, VOICE_CONVERTER = "speaker", "speech_editor", "voice_converter"
VOICE_MATCHER, MUSIC_EDITOR, BANDWIDTH_EXTENDER = "voice_matcher", "music_editor", "bandwidth_extender"
VOICE_EXTRACTOR = "voice_extractor"
SECOND_DETECTOR = "second_detector"  # This is an `EventDetector` for the descriptions that the first one does not know.
CLASSES = "classes"  # In this mode, a detector has a fixed list of sounds, and is also a ClassList.
CLONES = "clones"  # In this mode, a speaker takes on the voice of a clip or of any description.
GENERATIVE = "generative"  # In this mode each candidate differs, so several are worth asking for.
SIDED = "sided"  # In this mode, a separator can be asked for BACKGROUND instead of the voice, and keeps it cleaner.
BACKGROUND = "background"
ROUGH = "rough"  # In this mode, the output is better than nothing but cannot be relied on.
# A stem separator may instead name its rough stems one by one, as in the mode "rough drums".
OVERLAPS = "overlaps"  # In this mode, a diarizer hears when two people talk at once.
LAYERS = "layers"  # In this mode, a sound separator can be asked for the three stems below.
PASSING = "(passing)"  # the sound at the given spans, kept clean of the bed that goes on around it
BED = "(bed)"  # that bed, kept clean of the passing sound
STEADY = "(steady)"  # the ambience under music
MAX_UTTERANCE_S = 30  # A recogniser is never sent more than this.
Content = Literal["speech", "sounds", "music"]  # what a captioner may have been trained to hear
ALL_CONTENT: tuple[Content, ...] = get_args(Content)


class Curve(TypedDict):
    """A curve has a score from 0 to 1 for each hop. A score of 0.5 or more counts as a detection."""

    hop_s: float
    scores: list[float]


class Labelled(TypedDict):
    label: str
    start_s: float
    end_s: float


class Transcript(TypedDict):
    text: str
    language: str  # ISO 639-1
    sure: bool  # false for text that may have been invented


class Stems(TypedDict):
    """The stems are not rescaled, and may differ from the clip in rate, channel count, delay and phase."""

    target: Clip
    rest: Clip


class VoiceDetector(Protocol):
    def speech(self, clip: Clip) -> Curve: ...


class Transcriber(Protocol):
    def languages_of(self, clip: Clip) -> dict[str, float]:
        """Return the likeliest languages, with their probabilities."""

    def transcribe(self, clip: Clip, language: str | None) -> Transcript: ...

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        """Return when each word is said, or None for one that cannot be placed. A Chinese word is one character."""

    def second_opinion(self, clip: Clip, language: str) -> list[Labelled]:
        """Return the words as a second model hears them, if there is one."""


class Diarizer(Protocol):
    def turns(self, clip: Clip, speech: list[tuple[float, float]]) -> list[Labelled]:
        """Return the speaker turns, which may overlap. `speech` says when anyone speaks."""


class EventDetector(Protocol):
    def detect(self, clip: Clip, description: str) -> Curve: ...

    def likeness(self, clip: Clip, description: str) -> float:
        """Score how well the clip fits the description, from 0 to 1. Scores are comparable between clips."""

    def tag(self, clip: Clip) -> list[Labelled]:
        """Return the names and times of the most prominent sounds."""


class ClassList(Protocol):
    def knows(self, description: str) -> bool:
        """Return whether one of the detector's classes is the described sound."""


class Separator(Protocol):
    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        """Separate `what`, which is "speech", one of a stem separator's `modes`, or a sound's description.

        `spans` say when it was detected, and may be empty. `candidate` only makes a generative model draw again.
        """


class VoiceExtractor(Protocol):
    def extract(self, clip: Clip, like: Clip) -> Clip:
        """Return the one voice in the clip that is also heard in `like`, at the level that it has in the clip."""


class SoundMaker(Protocol):
    def make(self, description: str, duration_s: float, candidate: int) -> Clip:
        """Generate a sound that is no longer than `duration_s`, at any level."""


class TextMatcher(Protocol):
    def similarities(self, text: str, others: list[str]) -> list[float]:
        """Return the cosine similarity in meaning between `text` and each of `others`."""

    def examples(self, text: str, texts: list[str], labels: list[str]) -> list[tuple[int, float]]:
        """Return the indices and scores of the labelled texts that best illustrate `text`, the best first."""


class Speaker(Protocol):
    def say(
        self, text: str, language: str, voice: str, like: Clip | None, duration_s: float | None, candidate: int
    ) -> Clip:
        """Speak the text, treating `duration_s` as a preference.

        Without the mode CLONES, `voice` is "man" or "woman" and `like` is None.
        """


class SpeechEditor(Protocol):
    """A speech editor is given one voice with no background. Its output may have any rate, level and delay."""

    def reword(
        self, clip: Clip, before: str, old: str, new: str, after: str, language: str, duration_s: float, sung: bool,
        candidate: int,
    ) -> Clip:  # fmt: skip
        """Replace `old` with `new` in a clip that says `before`, `old` and `after`, of which any may be empty.

        The modes are "words", and "lyrics" for what is sung.
        """

    def redeliver(self, clip: Clip, mode: str, description: str, language: str, candidate: int) -> Clip:
        """Say the same words again in one of the editor's modes.

        The modes are "timbre" (as in `description`), "whisper", "aloud", "no accent", "happy", "angry", "sad",
        "fearful", "surprised", "disgusted", "calm", "lively", and the faults that it mends: "clipping", "gaps",
        "bandwidth".
        """


class VoiceConverter(Protocol):
    def convert(self, clip: Clip, like: Clip, sung: bool, candidate: int) -> Clip:
        """Return the words and timing of `clip` in the voice of `like`. Singing keeps its tune."""


class VoiceMatcher(Protocol):
    def same_voice(self, clip: Clip, other: Clip) -> float:
        """Score how alike two voices are, from 0 to 1. The same speaker scores about 0.75 or more."""


class MusicEditor(Protocol):
    def rework(
        self, clip: Clip, mode: str, description: str, like: Clip | None, tempo_bpm: float | None, key: str | None,
        candidate: int,
    ) -> Clip:  # fmt: skip
        """Return music as long as `clip`, at any level. `key` is written like "Eb minor".

        In the mode "cover" it is the same piece, played as described or like `like`. In the mode "part" it is one
        more instrument that goes with the piece, alone.
        """


class BandwidthExtender(Protocol):
    def extend(self, clip: Clip) -> Clip:
        """Return the speech at 48 kHz, with its missing high frequencies restored."""
