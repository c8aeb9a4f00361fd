"""Describe the words, speakers and sounds of one version for the page. All times are in seconds."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

from agent.render import Rendering
from agent.session import carried_sounds, carried_words
from agent.session.carried_words import PlacedWord
from agent.session.input_scene import InputScene, Lane
from agent.session.transcript import Transcript
from tools.audio.spans import Span, union
from tools.audio.take import Take
from tools.context import Context

FIRST = "audio1"  # the input that Before shows
TURN_PAUSE_S = 1
HEARD_AGAIN_S = 120  # The page would wait too long for more. An export of subtitles hears it all.
Json = dict[str, Any]


def of(transcript: Transcript, rendering: Rendering, context: Context) -> Json:
    output, first = rendering.output, transcript.scenes.get(FIRST) or InputScene()
    numbers = transcript.speaker_numbers(rendering.workspace.originals, context)
    heard = carried_words.placed(transcript, rendering, context, numbers, HEARD_AGAIN_S) if transcript.scenes else []
    sounds = first.sounds or []
    names, lanes = (
        carried_words.names(transcript, heard),
        {numbers[FIRST, n]: lane for n, lane in enumerate(first.speakers, 1)},
    )

    def speaker(number: int) -> Json:
        lane = lanes.get(number) or Lane(name=f"speaker {number}", spans_s=[])
        spans = union((word.span for word in heard if word.speaker == number), output.clip.to_frames(TURN_PAUSE_S))
        spans = spans if first.words or heard else carried_sounds.placed([lane], FIRST, rendering)[0]
        times = {"before": lane.spans_s, "after": _seconds(spans, output)}
        return {"number": number, "name": names.get(number, lane.name)} | times

    return {
        "audio": output.clip.sha256,
        "words": _words(transcript, heard, output, [numbers.get((FIRST, own)) for own in first.speaker_numbers]),
        "speakers": list(map(speaker, sorted({*lanes, *(word.speaker for word in heard if word.speaker)}))),
        "sounds": [
            {"name": lane.name, "before": lane.spans_s, "after": _seconds(spans, output)}
            for lane, spans in zip(sounds, carried_sounds.placed(sounds, FIRST, rendering), strict=True)
        ],
    }


def _words(
    transcript: Transcript, heard: Sequence[PlacedWord], output: Take, speakers: Sequence[int | None]
) -> list[Json]:
    """List all the words of the first input, heard or not, and between them those that come from elsewhere."""
    own = transcript.spelled(FIRST) if FIRST in transcript.scenes else []
    audible = {word.number: word for word in reversed(heard) if word.source == FIRST}
    places = {word.number: word for word in carried_words.carried(own, FIRST, output, ())} | audible
    listed = [
        (
            word.middle_s,
            {
                "text": word.text,
                "before": word[:2],
                "after": _seconds([places[number].span], output)[0] if number in places else None,
                "is": "said" if number in audible else "covered" if number in places else "gone",
                "begins": word.begins_sentence,
                "speaker": audible[number].speaker if number in audible else speakers[number],
                "id": (FIRST, word.middle_s),
            },
        )
        for number, word in enumerate(own)
    ]
    pieces = sorted((piece for piece in output.pieces if piece.origin.source == FIRST), key=lambda each: each.span.end)
    for word in (word for word in heard if word.source != FIRST):
        # It goes just before what is heard next of the first input, and so after any words that it replaced.
        middle, scene = (word.span.start + word.span.end) // 2, transcript.scenes.get(word.source)
        following = pieces[bisect_right(pieces, middle, key=lambda each: each.span.end) :][:1]
        at_s = following[0].source_s(max(middle, following[0].span.start)) if following else float("inf")
        described = {
            "text": word.text,
            "before": None,
            "after": _seconds([word.span], output)[0],
            "is": "said" if scene else "new",
            "begins": bool(scene and scene.words[word.number].begins_sentence),
            "speaker": word.speaker,
            "id": (word.source, scene.words[word.number].middle_s) if scene else None,
        }
        listed.append((at_s, described))
    return [described for _, described in sorted(listed, key=lambda each: each[0])]


def _seconds(spans: Iterable[Span], take: Take) -> list[tuple[float, float]]:
    return [(round(start / take.clip.rate_hz, 4), round(end / take.clip.rate_hz, 4)) for start, end in spans]
