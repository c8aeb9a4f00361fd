"""What kind of thing a description of a sound names."""

import re

PLAIN = re.compile(
    r"\b(?:the|an?|all|any|some|of|this|whole|entire|human|main|in|sounds?|effects?|parts?|audio|clip|track|recording)\b"
)
SPEECH = re.compile(
    r"(?:speech|voices?|voice-?over|talk(?:ing)?|speak(?:ing|ers?)|spoken|words|dialog(?:ue)?|narrat\w+|person|people|\s)+"
)
BACKGROUND = re.compile(r"(?:background|ambient|ambience|noises?|other|everything|else|\s)+")
MUSIC = re.compile(
    r"\b(?:music\w*|bgm|songs?|tune|melody|instrumental|accompaniment|soundtrack|jazz|lo-?fi|orchestra\w*|piano|guitar)\b"
)
BEDS = re.compile(
    r"\b(?:rain\w*|wind|waves?|ocean|sea|surf|stream|river|traffic|crowd|ambien\w+|noise|static|hiss|hum|fire|chatter"
    r"|birdsong|crickets|background)\b(?! chime| alarm)"
)
# These two are for a detector's labels.
MAY_BE_SPEECH = re.compile("speech|conversation|narration|whisper|shout|yell|sing|rap|chant|music")
MUSICAL = re.compile("music|singing|guitar|piano|drum|strings")
# The stems of a song, and the names that stand for all the others together.
STEMS = {
    "vocals": r"(?:lead |backing )?(?:vocals?|sing(?:ing|ers?)(?: voices?)?|sung vocals?|a ?capp?ella|lyrics)",
    "drums": r"drums?(?: beats?| kit)?|percussion",
    "bass": r"bass(?: ?line| guitar)?",
    "guitar": r"(?:electric |acoustic )?guitars?",
    "piano": r"piano",
}
ACCOMPANIMENT = re.compile(
    r"(?:instrumental(?: backing| version)?|(?:musical |instrumental )?accompaniment|instruments|backing|karaoke)"
)


def core(description: str) -> str:
    """Without the words that any description has."""
    text = " ".join(PLAIN.sub(" ", description.lower()).split())
    return " ".join(text.replace("background", " ").split()) or text


def word_stems(text: str) -> set[str]:
    """So that "barking", "barks" and "bark" are one word."""
    return {re.sub(r"(?:ing|ed|es|s|e)$", "", word)[:6] for word in re.findall(r"\w+", text.lower())}


def names_everything(description: str) -> bool:
    return not core(description) and not re.search("effect|human", description.lower())


def names_silence(description: str) -> bool:
    return bool(re.fullmatch(r"silences?|pauses?", core(description)))


def names_speech(description: str) -> bool:
    return bool(SPEECH.fullmatch(core(description))) and "background" not in description.lower()


def names_background(description: str) -> bool:
    """Whatever lies behind the speech."""
    return bool(BACKGROUND.fullmatch(core(description))) or (not core(description) and "effect" in description.lower())


def names_accompaniment(description: str) -> bool:
    return bool(ACCOMPANIMENT.fullmatch(core(description)))


def stem_of(description: str) -> str | None:
    return next((stem for stem, pattern in STEMS.items() if re.fullmatch(pattern, core(description))), None)


def is_music(description: str) -> bool:
    return bool(MUSIC.search(description.lower()))


def is_bed(description: str) -> bool:
    """Whether it usually goes on under everything, instead of happening at a moment."""
    return is_music(description) or bool(BEDS.search(description.lower()))


def concepts(description: str) -> list[str]:
    parts = re.split(r",|\b(?:and|with|then|while|over|followed by)\b", description)
    return [part.strip() for part in parts if core(part)]
