"""Measure intro and outro music: it plays alone, ducks under the speech, and fades."""

from agent.outcomes.comparison import Comparison
from agent.outcomes.fates import Fate
from agent.outcomes.kind import credit, seen
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, envelope_db, sounding
from tools.audio.spans import Span, hull
from tools.result import Check
from tools.scene import pauses

ALONE_S, UNDER_S = 2, 1
DUCKED_DB, HEARD_DB = 8, 35


def framed(is_outro: bool, compared: Comparison) -> Check:
    track = compared.bases[0]
    before = compared.tracks[track]
    spoken = pauses.speech_of(compared.audio.scene(track)) or sounding(before.clip)
    checks = [seen(False, "it never sounds under the speech")]
    for product in (run.product for run in compared.runs if run.product):
        places = Fate(before, spoken, product.take).places
        for start, layer in product.layers.values() if places else ():
            mix, talk = product.take.clip, hull(places)
            music = Clip.joined([mix.silence(start), layer]).fitted(mix.frames)
            speech_db = active_level_db(mix.gathered(places))
            if is_outro:  # An outro is an intro played backwards.
                music, talk = (
                    music.holding(music.samples[:, ::-1]),
                    Span(mix.frames - talk.end, mix.frames - talk.start),
                )
            alone, under = music[Span(0, talk.start)], music[Span(talk.start, talk.start + mix.to_frames(UNDER_S))]
            heard = envelope_db(alone, 0.1) > speech_db - 15
            middle = Span(talk.start + talk.frames * 2 // 5, talk.end - talk.frames * 2 // 5)
            if heard.sum() * 0.1 < ALONE_S:
                checks.append(seen(False, "it does not play alone", "amount"))
            elif level_db(under) < speech_db - HEARD_DB:
                continue
            elif level_db(under) > min(speech_db, active_level_db(alone)) - DUCKED_DB:
                checks.append(seen(False, "it does not duck under the speech", "amount"))
            elif level_db(music[middle]) > speech_db - HEARD_DB:
                checks.append(seen(False, "it goes on under all of the speech", "amount"))
            elif is_outro and not _fades(envelope_db(alone, 0.1).tolist(), active_level_db(alone)):
                checks.append(seen(False, "it does not fade", "amount"))
            else:
                checks.append(_still_alone(is_outro, compared, spoken))
    return max(checks, key=credit)


def _fades(backwards_db: list[float], full_db: float) -> bool:
    heard = [level for level in backwards_db if level > full_db - 50]
    return max(heard[:3]) < full_db - 10


def _still_alone(is_outro: bool, compared: Comparison, spoken: list[Span]) -> Check:
    """Measure that no later step took the music away again."""
    output = compared.output.clip
    if not (places := compared.fate(compared.bases[0], spoken).places):
        return seen(False, "the speech is gone")
    outside = Span(0, places[0].start) if not is_outro else Span(places[-1].end, output.frames)
    alone_s = 0.1 * float((envelope_db(output[outside], 0.1) > active_level_db(output) - 15).sum())
    return seen(alone_s >= ALONE_S, f"it plays alone for {alone_s:.1f} s, ducks and fades", "amount")
