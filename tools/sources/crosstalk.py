"""Take one speaker out of a recording in which people talk at once."""

from collections.abc import Sequence

from tools.audio import splice, stems
from tools.audio.clip import Clip
from tools.audio.copy_on_write import patched
from tools.audio.levels import faded
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.errors import Unavailable
from tools.scene.scene import Scene

LEAST_SAMPLE_S, LONGEST_SAMPLE_S = 0.4, 60
BLEND_S, CONTEXT_S = 0.15, 2


def voice_of(scene: Scene, spans: Sequence[Span]) -> Clip:
    """Return the mix, with only the speaker of those spans wherever another talks in them.

    The model needs a sample of one voice alone. If only the other speaker has one, theirs is taken away instead.
    """
    clip, turns = scene.clip, scene.turns
    spoken = {turn.speaker: [each.span for each in turns if each.speaker == turn.speaker] for turn in turns}
    outside = complement(spans, clip.frames)
    speaker = max(spoken, key=lambda n: shared_frames(spoken[n], spans) - shared_frames(spoken[n], outside))
    alone = {n: intersection(own, complement(scene.crosstalk, clip.frames)) for n, own in spoken.items()}
    known = [n for n, own in alone.items() if sum(span.frames for span in own) >= clip.to_frames(LEAST_SAMPLE_S)]
    if speaker not in known and not (len(spoken) == 2 and known):
        raise Unavailable("that voice is never heard alone, so there is no sample to find it by")
    sampled = speaker if speaker in known else known[0]
    like, blend = clip.gathered(alone[sampled])[Span(0, clip.to_frames(LONGEST_SAMPLE_S))], clip.to_frames(BLEND_S)
    others = [turn.span for turn in turns if turn.speaker != speaker]

    def cleaned(span: Span) -> Clip:
        heard = span.widened(clip.to_frames(CONTEXT_S), clip.frames)
        voice = scene.backends.voice_extractor.extract(clip=clip[heard], like=like)
        mix = clip[heard].converted(voice.rate_hz, voice.channels).fitted(voice.frames)
        own = stems.masked_like(clip[heard], voice, mix.holding(mix.samples - voice.samples))[
            span.shifted(-heard.start)
        ]
        unwanted = clip[span] - own if sampled == speaker else own
        return clip[span] - faded(unwanted, blend if span.start else 0, blend if span.end < clip.frames else 0)

    shared = union(each.widened(blend, clip.frames) for each in intersection(others, spans))
    return patched(clip, dict(splice.spooled((span, cleaned(span)) for span in shared)))
