"""Measure intro and outro music: it plays alone, ducks under the speech, and fades."""

from agent.rubrics import additions
from agent.rubrics.comparison import Comparison
from agent.rubrics.fates import Fate
from agent.rubrics.findings import Finding
from agent.rubrics.lines import Line
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, envelope_db, sounding
from tools.audio.spans import Span, hull
from tools.scene import pauses

ALONE_S, UNDER_S = 2, 1
DUCKED_DB, HEARD_DB = 8, 35


def framed(line: Line, compared: Comparison) -> Finding:
    if not (there := additions.added(line, compared)).passed:
        return there
    track = compared.bases[0]
    before = compared.tracks[track]
    spoken = pauses.speech_of(compared.scene(track)) or sounding(before.clip)
    findings = [Finding(False, "it never sounds under the speech", 0.3)]
    for product in (run.product for run in compared.runs if run.product):
        places = Fate(before, spoken, product.take).places
        for start, layer in product.layers.values() if places else ():
            mix, talk = product.take.clip, hull(places)
            music = Clip.joined([mix.silence(start), layer]).fitted(mix.frames)
            speech_db = active_level_db(mix.gathered(places))
            if line.kind == "outro":  # An outro is an intro played backwards.
                music, talk = (
                    music.holding(music.samples[:, ::-1]),
                    Span(mix.frames - talk.end, mix.frames - talk.start),
                )
            alone, under = music[Span(0, talk.start)], music[Span(talk.start, talk.start + mix.to_frames(UNDER_S))]
            heard = envelope_db(alone, 0.1) > speech_db - 15
            middle = Span(talk.start + talk.frames * 2 // 5, talk.end - talk.frames * 2 // 5)
            if heard.sum() * 0.1 < ALONE_S:
                findings.append(Finding(False, "it does not play alone", 0.4))
            elif level_db(under) < speech_db - HEARD_DB:
                continue
            elif level_db(under) > min(speech_db, active_level_db(alone)) - DUCKED_DB:
                findings.append(Finding(False, "it does not duck under the speech", 0.5))
            elif level_db(music[middle]) > speech_db - HEARD_DB:
                findings.append(Finding(False, "it goes on under all of the speech", 0.5))
            elif line.kind == "outro" and not _fades(envelope_db(alone, 0.1).tolist(), active_level_db(alone)):
                findings.append(Finding(False, "it does not fade", 0.6))
            else:
                findings.append(_still_alone(line, compared, spoken))
    return max(findings, key=lambda each: each.score)


def _fades(backwards_db: list[float], full_db: float) -> bool:
    heard = [level for level in backwards_db if level > full_db - 50]
    return max(heard[:3]) < full_db - 10


def _still_alone(line: Line, compared: Comparison, spoken: list[Span]) -> Finding:
    """Measure that no later step took the music away again."""
    output = compared.output.clip
    if not (places := compared.fate(compared.bases[0], spoken).places):
        return Finding(False, "the speech is gone")
    outside = Span(0, places[0].start) if line.kind == "intro" else Span(places[-1].end, output.frames)
    alone_s = 0.1 * float((envelope_db(output[outside], 0.1) > active_level_db(output) - 15).sum())
    return Finding(alone_s >= ALONE_S, f"it plays alone for {alone_s:.1f} s, ducks and fades", 0.5)
