"""Classify what kind of thing a description of a sound names."""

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
# These three patterns match a detector's labels.
MAY_BE_SPEECH = re.compile("speech|conversation|narration|whisper|shout|yell|sing|rap|chant|music")
MUSICAL = re.compile("music|singing|guitar|piano|drum|strings")
BED_LABELS = re.compile(
    r"music|rain|water|ocean|waves|wind|engine|vehicle|aircraft|helicopter|crowd|applause|tools?\b|saw"
)
# These match the stems of a song, and the names that stand for all but the vocals together.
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
    """Return the description without generic words such as "the" and "sound"."""
    text = " ".join(PLAIN.sub(" ", description.lower()).split())
    return " ".join(text.replace("background", " ").split()) or text


def word_stems(text: str) -> set[str]:
    """Return the stems of the words, so that "barking", "barks" and "bark" count as one."""
    return {re.sub(r"(?<=..)(?:ing|ed|es|s|e)$", "", word)[:6] for word in re.findall(r"\w+", text.lower())}


def names_everything(description: str) -> bool:
    return not core(description) and not re.search("effect|human", description.lower())


def names_silence(description: str) -> bool:
    return bool(re.fullmatch(r"silences?|pauses?", core(description)))


def names_speech(description: str) -> bool:
    return bool(SPEECH.fullmatch(core(description))) and "background" not in description.lower()


def names_background(description: str) -> bool:
    """Return whether the description means whatever lies behind the speech."""
    return bool(BACKGROUND.fullmatch(core(description))) or (not core(description) and "effect" in description.lower())


def names_accompaniment(description: str) -> bool:
    return bool(ACCOMPANIMENT.fullmatch(core(description)))


def stem_of(description: str) -> str | None:
    return next((stem for stem, pattern in STEMS.items() if re.fullmatch(pattern, core(description))), None)


def names_song_part(description: str) -> bool:
    """Return whether the description means one stem of a song, or all of it but the vocals."""
    return bool(stem_of(description)) or names_accompaniment(description)


def is_music(description: str) -> bool:
    return bool(MUSIC.search(description.lower()))


def is_bed(description: str) -> bool:
    """Return whether the sound usually goes on under everything, instead of happening at one moment."""
    return is_music(description) or bool(BEDS.search(description.lower()))


def concepts(description: str) -> list[str]:
    parts = re.split(r",|\b(?:and|with|then|while|over|followed by)\b", description)
    return [part.strip() for part in parts if core(part)]
