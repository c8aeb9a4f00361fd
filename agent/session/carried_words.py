"""Carry the inputs' words through the edits, so that a word which no edit touched keeps its spelling and speaker.

A model listens again only where the time map cannot tell what is said, as after a separation or a translation.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise

import numpy as np

from agent.plan import references
from agent.plan.steps import Step
from agent.render import Rendering
from agent.session import hidden_words
from agent.session.input_scene import HeardWord, heard_words
from agent.session.transcript import Transcript, Voice
from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.spans import Span, distance, overlapping, shared_frames, union
from tools.audio.take import Hidden, Take
from tools.audio.timemap import Anchor
from tools.backends.capabilities import MAX_UTTERANCE_S, SPEAKER, TRANSCRIBER, VOICE_DETECTOR
from tools.context import Context
from tools.errors import AgentError
from tools.registry import all_tools
from tools.scene.tracked import REMADE
from tools.text import voices
from tools.text.spelling import STOPS, joined, tokens

LEAST_SPEECH = 0.25  # A sentence is still heard after a separation if this share of it passes for speech.
LEAST_HEARD_S = 0.1
BLEED_DB = 6
BEDS = ("music_bed", "theme_music")


@dataclass(frozen=True)
class PlacedWord:
    span: Span  # in the output
    text: str
    source: str  # the input that it comes from, or else something that stands for the new speech
    number: int  # among the words of that source
    sentence: int
    speaker: int | None = None
    microphone: str = ""


def listened(transcript: Transcript, rendering: Rendering, context: Context) -> list[PlacedWord]:
    """Return all the words of the output, after listening to those of its inputs that the transcript lacks."""
    originals = rendering.workspace.originals
    transcript.listen({name: originals[name].clip for name in _in_the_foreground(rendering)}, context)
    return placed(transcript, rendering, context, transcript.speaker_numbers(originals, context))


def placed(
    transcript: Transcript,
    rendering: Rendering,
    context: Context,
    numbers: Mapping[Voice, int],
    longest_s: float = math.inf,
) -> list[PlacedWord]:
    """Return the words that are heard in the output, in order, as far as the inputs have been listened to.

    A stretch that would have to be heard again keeps its old words if it lasts more than `longest_s`.
    """
    output, originals = rendering.output, rendering.workspace.originals
    erased, words = _erased(rendering), []
    for name in (name for name in _in_the_foreground(rendering) if name in transcript.scenes):
        scene, spelled = transcript.scenes[name], transcript.spelled(name)
        hidden = hidden_words.among(scene.words, replace(originals[name], hidden=output.hidden))
        for word in carried(spelled, name, output, erased):
            if word.number not in hidden:
                words.append(replace(word, speaker=numbers.get((name, scene.speaker_numbers[word.number]))))
    spoken = _still_speech(_without_bleed(words, transcript, originals), rendering, context, longest_s)
    spoken.sort(key=lambda word: word.span)
    words = [*spoken, *_given_words(rendering, erased, context)]
    for take, span in _unknown(rendering):
        if span.frames <= longest_s * take.clip.rate_hz and context.backends.has(TRANSCRIBER):
            place = timemap.spans_of(output.pieces, timemap.anchors_of(take.pieces, span))
            words = [word for word in words if not _lies_in(word.span, place)]
            words += _heard_again(take, span, output, context) if place else []
    words = [word if word.source in originals else _with_speaker(word, spoken) for word in words]
    return _by_microphone(sorted(words, key=lambda word: word.span), rendering)


def names(transcript: Transcript, words: Sequence[PlacedWord]) -> dict[int, str]:
    """Return the speakers' names: those that a person gave, and else those of their microphones."""
    return {word.speaker: word.microphone for word in words if word.speaker and word.microphone} | transcript.names


def sentences(words: Sequence[PlacedWord]) -> list[list[PlacedWord]]:
    """Group the words as they were in the inputs. Words that a step put in join an unfinished sentence."""
    found: list[list[PlacedWord]] = []
    for (source, _), own in groupby(words, lambda word: (word.source, word.sentence)):
        last = found[-1][-1] if found else None
        if last and "#" in source + last.source and not last.text.endswith(tuple(STOPS)):
            found[-1] += own
        else:
            found.append(list(own))
    return found


def carried(words: Sequence[HeardWord], source: str, output: Take, erased: Sequence[Anchor]) -> list[PlacedWord]:
    """A word goes where its middle goes, once for each copy. Speech that runs backwards has no words."""
    middles_s = [word.middle_s for word in words]
    sentence_of = list(accumulate(word.begins_sentence for word in words))

    def within(anchor: Anchor) -> range:
        return range(bisect_left(middles_s, anchor.start_s), bisect_left(middles_s, anchor.end_s))

    silenced = {(number, each.copy) for each in erased if each.source == source for number in within(each)}
    spans = {
        (number, piece.origin.copy): piece.place(words[number].start_s, words[number].end_s)
        for piece in output.pieces
        if piece.origin.source == source and not piece.backwards
        for number in within(piece.origin)
    }
    return [
        PlacedWord(span, words[number].text, source, number, sentence_of[number])
        for (number, copy), span in spans.items()
        if (number, copy) not in silenced
    ]


def _in_the_foreground(rendering: Rendering) -> list[str]:
    """Return the inputs of the output, without the music behind it, whose lyrics would get among the speech."""
    behind = [step for step in rendering.plan.steps if step.tool in BEDS or step.args.get("background")]
    sources = {piece.origin.source for piece in rendering.output.pieces}
    sources -= {name for step in behind for name in references.names_in(step.args) if name != step.on}
    return [name for name in rendering.workspace.originals if name in sources]


def _erased(rendering: Rendering) -> list[Anchor]:
    """Return what was silenced. Keeping one source alone counts as erasing the mix, though that may be the speech."""
    earlier, doubtful = set[Anchor](), set[Anchor]()
    for run in (run for run in rendering.runs if run.product):
        own = set(run.product.take.erased if run.product else ())
        doubtful |= own - earlier if run.step.tool == "extract" else set()
        earlier |= own
    return [anchor for anchor in rendering.output.erased if anchor not in doubtful]


def _still_speech(
    words: list[PlacedWord], rendering: Rendering, context: Context, longest_s: float
) -> list[PlacedWord]:
    """Drop the sentences that went with a source that was separated out."""
    output, anchors = rendering.output, list[Anchor]()
    for step, product in ((run.step, run.product) for run in rendering.runs if run.product):
        if step.tool == "extract" or (product.removed and step.id in product.layers):
            spans = [product.take.clip.whole] if step.tool == "extract" else product.changed
            anchors += [anchor for span in spans for anchor in timemap.anchors_of(product.take.pieces, span)]
    doubtful = timemap.spans_of(output.pieces, anchors)
    if not (any(_lies_in(word.span, doubtful) for word in words) and context.backends.has(VOICE_DETECTOR)):
        return words
    scene, gone = context.scene(output.clip), [word for word in words if _lies_in(word.span, doubtful)]
    gone = _outside(gone, union(scene.speech))
    if gone and output.clip.duration_s <= longest_s and scene.has(TRANSCRIBER):  # A voice detector misses singing.
        gone = _outside(gone, union(word.span for word in scene.words_and_lyrics))
    dropped = set(gone)
    return [word for word in words if word not in dropped]


def _outside(words: Sequence[PlacedWord], heard: Sequence[Span]) -> list[PlacedWord]:
    """Return the words of those sentences of which too little lies in what is heard."""
    found = []
    for _, own in groupby(words, lambda word: (word.source, word.sentence)):
        sentence = list(own)
        frames = sum(shared_frames([word.span], overlapping(heard, word.span)) for word in sentence)
        found += sentence if frames < LEAST_SPEECH * sum(word.span.frames for word in sentence) else []
    return found


def _without_bleed(words: list[PlacedWord], transcript: Transcript, originals: Mapping[str, Take]) -> list[PlacedWord]:
    """Where two microphones picked up one word, keep it from the one in which it is louder than usual."""
    if len({word.source for word in words}) < 2:
        return words
    loudness_db = {}
    for name in {word.source for word in words}:
        clip = originals[name].clip
        own = [level_db(clip[Span(*map(clip.to_frames, word[:2]))]) for word in transcript.scenes[name].words]
        loudness_db[name] = np.array(own) - np.percentile(own, 90)
    ordered, bleed = sorted(words, key=lambda word: word.span), set()
    for number, one in enumerate(ordered):
        for other in ordered[number + 1 : bisect_left(ordered, one.span.end, key=lambda word: word.span.start)]:
            lead_db = loudness_db[one.source][one.number] - loudness_db[other.source][other.number]
            if one.source != other.source and (abs(lead_db) > BLEED_DB or one.text == other.text):
                bleed.add(other if lead_db >= 0 else one)
    return [word for word in words if word not in bleed]


def _given_words(rendering: Rendering, erased: Sequence[Anchor], context: Context) -> Iterator[PlacedWord]:
    """Yield the words that steps were told to say."""
    # A word that a later step hid in a mix is not among the erased, which are of the lowest layer only.
    silenced = [*erased, *(each.anchor for each in rendering.output.hidden if each.is_silent)]
    for step, product in ((run.step, run.product) for run in rendering.runs if run.product):
        texts = tokens(str(step.args.get("new_words", "")))
        made = {
            each.origin.source: each for each in product.take.pieces if each.origin.source.startswith(f"{step.id}#")
        }
        for source, piece in made.items() if texts else ():
            edges_s = piece.origin.start_s + np.array(_edges_s(texts, product.take.clip[piece.span], context))
            words = [HeardWord(edges_s[n], edges_s[n + 1], text, False) for n, text in enumerate(texts)]
            yield from carried(words, source, rendering.output, silenced)


def _edges_s(texts: list[str], clip: Clip, context: Context) -> list[float]:
    """Divide a clip among the words that it says. If they cannot be aligned, each gets a share by its length."""
    times: list[Sequence[float]] = []
    if len(texts) > 1 and clip.duration_s < MAX_UTTERANCE_S:
        with suppress(AgentError):
            language = voices.language_of(joined(texts))
            times = [time for time in context.backends.transcriber.align(clip, texts, language) if time]
    edges_s = [0, *((one[1] + other[0]) / 2 for one, other in pairwise(times)), clip.duration_s]
    if len(times) == len(texts) and edges_s == sorted(edges_s):
        return edges_s
    return [letters * clip.duration_s / sum(map(len, texts)) for letters in accumulate(map(len, texts), initial=0)]


def _unknown(rendering: Rendering) -> Iterator[tuple[Take, Span]]:
    """Yield each stretch of a step's result whose words cannot be told from those before it."""
    earlier = set[Hidden]()
    for step, take in ((run.step, run.product.take) for run in rendering.runs if run.product):
        # Where speech was hidden and something is still said, another voice or channel goes on.
        spans = timemap.spans_of(
            take.pieces, [each.anchor for each in set(take.hidden) - earlier if not each.is_silent]
        )
        earlier.update(take.hidden)
        tool = all_tools().get(step.tool)
        speaks = tool and SPEAKER in tool.needs and "new_words" not in step.args
        made = f"{step.id}#" if speaks else f"{step.id}{REMADE}"
        spans += [piece.span for piece in take.pieces if piece.origin.source.startswith(made)]
        for span in [take.clip.whole] if _drops_a_channel(step) else union(spans):
            if span.frames > take.clip.to_frames(LEAST_HEARD_S):
                yield take, span


def _drops_a_channel(step: Step) -> bool:
    is_extracted = step.tool == "extract" and bool(step.args["target"].get("channel"))
    return is_extracted or step.args.get("to") in ("left on both", "right on both")


def _heard_again(take: Take, span: Span, output: Take, context: Context) -> Iterator[PlacedWord]:
    """Hear a step's result and not the output, so that the words stay the same through later edits."""
    part, rate_hz = replace(take[span], hidden=output.hidden), take.clip.rate_hz
    heard = heard_words(sorted(context.scene(part.clip).words_and_lyrics), rate_hz)
    hidden, by_source = hidden_words.among(heard, part, may_be_guessed=True), defaultdict[str, list[HeardWord]](list)
    for word in (word for number, word in enumerate(heard) if number not in hidden):
        for anchor in timemap.anchors_of(part.pieces, Span(*map(part.clip.to_frames, word[:2])))[:1]:
            if not anchor.copy:  # A copy gets its words from the original.
                by_source[anchor.source].append(word._replace(start_s=anchor.start_s, end_s=anchor.end_s))
    for source, words in by_source.items():
        for own in carried(sorted(words), source, output, list(set(output.erased) - set(take.erased))):
            yield replace(own, source=f"{source} as heard at {span.start}".replace("#", " "))


def _by_microphone(words: list[PlacedWord], rendering: Rendering) -> list[PlacedWord]:
    """A microphone tells who speaks better than a model does. It takes the number that most of its words had."""
    if not (turns := rendering.extras.turns):
        return words
    starts, ends = np.array([(turn.start_s, turn.end_s) for turn in turns]).T * rendering.output.clip.rate_hz
    titles = [
        turns[(np.minimum(ends, word.span.end) - np.maximum(starts, word.span.start)).argmax()].title for word in words
    ]
    pairs, numbers = Counter(zip(titles, (word.speaker for word in words), strict=True)), dict[str, int]()
    for (title, number), _ in pairs.most_common():
        if title not in numbers and number and number not in numbers.values():
            numbers[title] = number
    for title in (title for title in titles if title not in numbers):
        numbers[title] = 1 + max([*numbers.values(), *(number or 0 for _, number in pairs)])
    return [replace(word, speaker=numbers[title], microphone=title) for word, title in zip(words, titles, strict=True)]


def _with_speaker(word: PlacedWord, ordered: Sequence[PlacedWord]) -> PlacedWord:
    at = bisect_left(ordered, word.span, key=lambda other: other.span)
    nearest = min(ordered[max(0, at - 1) : at + 1], key=lambda other: distance(other.span, word.span), default=word)
    return replace(word, speaker=nearest.speaker)


def _lies_in(span: Span, ordered: Sequence[Span]) -> bool:
    middle = (span.start + span.end) // 2
    return bool(overlapping(ordered, Span(middle, middle + 1)))
