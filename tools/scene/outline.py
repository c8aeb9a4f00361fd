"""List a scene's parts for the planner, with the comparisons that a language model would get wrong."""

from collections import Counter
from collections.abc import Collection, Sequence
from math import log2

from tools.audio.measures import active_level_db
from tools.audio.spans import shared_frames
from tools.audio.voicing import median_pitch_hz
from tools.scene import topics
from tools.scene.detections import PITCH_S
from tools.scene.entries import Part
from tools.scene.listing import quoted
from tools.scene.scene import Scene
from tools.text.languages import name_of

MOST_ALIKE = 5  # Up to this many occurrences of one sound get a line each.
# These are the smallest differences of level, pitch and length that are mentioned.
PLAIN_DB, PLAIN_OCTAVES, PLAIN_DOUBLINGS = 3, 0.1, 0.15
# Each has the words for the greater and the lesser of two, and for the greatest and the least of more.
LEVELS = ("louder", "quieter", "loudest", "quietest")
PITCHES = ("higher voice", "deeper voice", "highest voice", "deepest voice")
TALK = ("talks more", "talks less", "talks most", "talks least")
LENGTHS = ("longer", "shorter", "longest", "shortest")


def lines(scene: Scene, topic: str, most_words: int, removed: Collection[str] = ()) -> list[str]:
    """List the parts in the order they are heard. If there are too many words, show those nearest to `topic`."""
    speakers, sounds = scene.parts.speakers, scene.parts.sounds
    notes = {part.name: _notes(scene, part) for part in [*speakers, *sounds]}
    for name, note in [*_compared_voices(scene, speakers), *_compared_sounds(scene, sounds)]:
        notes[name].append(note)
    for name in removed:
        notes[name] = ["removed"]
    turns = _turns(scene, _shown(scene, topic, most_words))
    entries = [(sentences[0].spans[0].start, speaker.name, _said(scene, sentences)) for speaker, sentences in turns]
    entries += [(part.spans[0].start, part.name, "") for part in speakers if part not in dict(turns)]
    counts = Counter(part.label for part in sounds)
    entries += [(part.spans[0].start, part.name, "") for part in sounds if counts[part.label] <= MOST_ALIKE]
    for label in (label for label, count in counts.items() if count > MOST_ALIKE):
        entries.append((next(part.spans[0].start for part in sounds if part.label == label), label, ""))
        notes[label] = [f"{counts[label]} times"]
    beds = [part.name for part in sounds if _is_bed(scene, part)]
    listed = []
    for _, name, said in sorted(entries, key=lambda entry: (entry[1] in beds, entry[0])):
        own = notes.pop(name, [])
        listed.append(f"- {name} ({'; '.join(own)}){said}" if own else f"- {name}{said}")
    return listed


def _is_bed(scene: Scene, part: Part) -> bool:
    return bool(part.under) and part.frames > 0.8 * scene.clip.frames


def _notes(scene: Scene, part: Part) -> list[str]:
    if part.kind == "speaker":
        speakers = scene.parts.speakers
        other = [f"may be a {'woman' if part.label == 'man' else 'man'}"] if part.doubt else []
        return [f"speaker {speakers.index(part) + 1}", *other] if len(speakers) > 1 else []
    notes = [f"like {', '.join(part.rivals)}"] if part.rivals else []
    if _is_bed(scene, part):
        notes.insert(0, "under everything")
    elif part.under:
        notes.insert(0, f"during the {part.under}")
    elif part.name == part.label and part.label != "music" and (count := len(scene.strokes(part.spans[0]))) > 1:
        notes.append(f"{count} in a row")  # The notes of a tune are not occurrences of it.
    return notes


def _compared_voices(scene: Scene, speakers: Sequence[Part]) -> list[tuple[str, str]]:
    if len(speakers) < 2:
        return []
    voices = [scene.clip.gathered(part.spans) for part in speakers]
    voices = [voice.fitted(min(voice.frames, voice.to_frames(PITCH_S))) for voice in voices]
    pitches_hz = [hz for voice in voices if (hz := median_pitch_hz(voice))]
    talk = [log2(max(1, shared_frames(part.spans, scene.speech))) for part in speakers]
    found = _extremes(speakers, [active_level_db(voice) for voice in voices], PLAIN_DB, LEVELS)
    if len(pitches_hz) == len(speakers):
        found += _extremes(speakers, [log2(hz) for hz in pitches_hz], PLAIN_OCTAVES, PITCHES)
    return found + _extremes(speakers, talk, PLAIN_DOUBLINGS, TALK)


def _compared_sounds(scene: Scene, sounds: Sequence[Part]) -> list[tuple[str, str]]:
    if len(alone := [part for part in sounds if not part.under]) < 2:
        return []
    levels_db = [active_level_db(scene.clip.gathered(part.spans)) for part in alone]
    lengths = [log2(part.frames) for part in alone]
    return _extremes(alone, levels_db, 2 * PLAIN_DB, LEVELS) + _extremes(alone, lengths, 3 * PLAIN_DOUBLINGS, LENGTHS)


def _extremes(
    parts: Sequence[Part], values: Sequence[float], plain: float, words: Sequence[str]
) -> list[tuple[str, str]]:
    """Label the greatest and the least part, each only if it stands clearly apart from the next."""
    ranked = sorted(zip(values, (part.name for part in parts), strict=True))
    greatest, least = words[:2] if len(parts) == 2 else words[2:]
    found = []
    if ranked[-1][0] - ranked[-2][0] >= plain:
        found.append((ranked[-1][1], greatest))
    if ranked[1][0] - ranked[0][0] >= plain:
        found.append((ranked[0][1], least))
    return found


def _shown(scene: Scene, topic: str, most_words: int) -> list[Part]:
    sentences = scene.parts.sentences
    if sum(len(each.words) for each in sentences) <= most_words:
        return sentences
    scores = topics.fits(scene, topic)
    # A passage goes on around the sentence that names its topic.
    around = [max(own, 0.8 * max(scores[max(0, n - 1) : n + 2])) for n, own in enumerate(scores)]
    chosen, words = list[int](), 0
    for index in sorted(range(len(sentences)), key=lambda n: -around[n]):
        words += len(sentences[index].words)
        if words > most_words and chosen:
            break
        chosen.append(index)
    return [sentences[index] for index in sorted(chosen)]


def _turns(scene: Scene, sentences: Sequence[Part]) -> list[tuple[Part, list[Part]]]:
    """Group each speaker's consecutive sentences, up to the next speaker or sound."""
    starts = [part.spans[0].start for part in scene.parts.sounds if not part.under]
    turns: list[tuple[Part, list[Part]]] = []
    for sentence in sentences:
        if not (speaker := scene.parts.speaker_of(sentence.spans[0])):
            continue
        same = turns and turns[-1][0] is speaker
        if same and not any(turns[-1][1][-1].spans[0].start < at < sentence.spans[0].start for at in starts):
            turns[-1][1].append(sentence)
        else:
            turns.append((speaker, [sentence]))
    return turns


def _said(scene: Scene, sentences: Sequence[Part]) -> str:
    """Quote the sentences, naming each only if its speaker's name would not identify it."""
    everything = scene.parts.sentences
    several = len(everything) > len(scene.parts.speakers)
    foreign = any(each.words[0].language != "en" for each in everything)
    texts = []
    for sentence in sentences:
        name = f"{sentence.name} " if several else ""
        language = f"in {name_of(sentence.words[0].language)} " if foreign else ""
        texts.append(f"{name}{language}{quoted(topics.text_of(sentence))}")
    return f": {', '.join(texts)}"
