"""A piece of work is one open recording. It carries out the page's edits on its session."""

from collections import deque
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from agent.session import new_speech
from agent.session.input_scene import InputScene
from agent.session.new_speech import ROUNDING_FRAMES
from agent.session.results import Progress, Result
from agent.session.steering import Steering
from agent.web import actions, saved_work, scene_view
from agent.web.actions import Selection
from agent.web.job_queue import QueuedJob
from agent.web.listening import Listening
from agent.web.saved_work import Exchange, WorkRecord
from tools import cancelling
from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, describe, hull, intersection, union
from tools.audio.take import Take
from tools.errors import InputError
from tools.storage import write_text

VERSIONS_SELECTED_ON = 8  # A selection may wait in the queue while this many edits are made.


class Work:
    def __init__(self, steering: Steering, record: WorkRecord, folder: Path) -> None:
        self.steering, self.record, self.folder = steering, record, folder
        self.has_picture = steering.source.has_picture
        self._saved_revision: int | None = None
        self._shown = deque[Take](maxlen=VERSIONS_SELECTED_ON)
        self._shown_rendering = steering.rendering
        session, context = steering.session, steering.session.renderer.context
        # What is heard for the page alone runs in other threads and changes no audio, so it stays out of the trace.
        backends = replace(context.backends, emit=lambda _: cancelling.check(), keep=lambda clip: clip.sha256)
        self._ears = replace(context, backends=backends, _scenes={})
        self.listening = Listening(session.transcript, session.renderer.inputs, self._ears)

    @property
    def is_saved(self) -> bool:
        """Return whether the last save worked, and nothing has been heard since."""
        return self._saved_revision == self.listening.revision

    @property
    def before(self) -> Take:
        return self.steering.rendering.workspace.originals["audio1"]

    @property
    def after(self) -> Take:
        return self.steering.rendering.output

    @property
    def clips(self) -> dict[str, Clip]:
        return {take.clip.sha256: take.clip for take in (self.before, self.after)}

    def note_shown(self) -> None:
        """Remember the version that the page shows, so that a selection on it can be carried through later edits."""
        self._shown_rendering = self.steering.rendering
        if all(take.clip.sha256 != self.after.clip.sha256 for take in self._shown):
            self._shown.appendleft(self.after)

    def save(self) -> None:
        self._saved_revision, revision = None, self.listening.revision
        self.steering.session.save(self.folder)
        write_text(self.folder / saved_work.NAME, self.record.model_dump_json())
        self._saved_revision = revision

    def scene(self) -> dict[str, Any]:
        """Describe what is heard in the version that the page shows. Any thread may call this."""
        whole, listening = self.steering.session.transcript, self.listening
        facts = {"revision": listening.revision, "is_complete": listening.is_complete}
        so_far = whole.model_copy(update={"scenes": listening.first_words | whole.scenes})
        return facts | scene_view.of(so_far, self._shown_rendering, self._ears)

    def tell(self, action: actions.Tell, job: QueuedJob) -> None:
        text = action.text.strip()
        if text and action.selection:
            text += f' ("This" is the selection: {describe(self._in_output(action.selection), self._rate_hz)}.)'
        self._note(text, self.steering.tell(text, partial(_report, job)))

    def choose(self, rival: int, job: QueuedJob) -> None:
        result = self.steering.choose(rival, partial(_report, job))
        self._note(f"I meant: {result.meaning}", result)

    def keep_attempt(self) -> None:
        self._note("Keep the whole attempt", self.steering.keep_attempt())

    def apply(self, action: actions.Apply) -> None:
        spans = self._in_output(action.selection)
        stretches = [{"start_s": span.start / self._rate_hz, "end_s": span.end / self._rate_hz} for span in spans]
        arguments: dict[str, Any] = {"target": stretches[0] if len(stretches) == 1 else {"any_of": stretches}}
        result = self.steering.apply(action.tool, **arguments, **dict(action.args.items()))
        self._note(f"By hand: {action.tool.replace('_', ' ')}", result)

    def run_job(self, action: actions.WholeJob, upload: Path | None) -> None:
        with self.steering.session.adding(upload, Path(upload.name)) if upload else nullcontext() as name:
            result = self.steering.apply(action.tool, **action.args | ({"add": {"input": name}} if name else {}))
        self._note(f"By hand: {action.tool.replace('_', ' ')}", result)

    def correct(self, action: actions.Correct) -> None:
        transcript, (name, at_s) = self.steering.session.transcript, action.word
        words = (self.listening.first_words | transcript.scenes).get(name, InputScene()).words
        if not (word := next((word for word in words if word.start_s <= at_s < word.end_s), None)):
            raise InputError("there is no such word")
        transcript.correct(name, word, action.text)

    def selected(self, selection: Selection) -> tuple[Take, Span]:
        take = next(
            (take for take in (self.after, self.before, *self._shown) if take.clip.sha256 == selection.audio), None
        )
        if not take:
            raise InputError("the audio has changed since that was selected. Select it again")
        span = Span(take.clip.to_frames(selection.start_s), take.clip.to_frames(selection.end_s))
        if not (inside := intersection([span], [take.clip.whole])):
            raise InputError("the selection is empty")
        return take, inside[0]

    @property
    def _rate_hz(self) -> int:
        return self.after.clip.rate_hz

    def _in_output(self, selection: Selection) -> list[Span]:
        take, span = self.selected(selection)
        if take is self.after:
            return [span]
        spans = timemap.spans_of(self.after.pieces, timemap.anchors_of(take.pieces, span))
        # New words are in no earlier version, and are selected with the words that they replaced.
        meant = timemap.spans_of(self.before.pieces, timemap.anchors_of(take.pieces, span))
        for speech in new_speech.in_output(self.steering.rendering):
            spans += speech.heard if meant and speech.lies_in(hull(meant)) else []
        if not (spans := [each for each in union(spans, ROUNDING_FRAMES) if each.frames > ROUNDING_FRAMES]):
            raise InputError("all of the selection is cut out already")
        return spans

    def _note(self, asked: str, result: Result) -> None:
        version = self.steering.session.history.position if result.changes else None
        exchange = Exchange(asked=asked, output=self.after.clip.sha256, version=version, **asdict(result))
        self.record.exchanges.append(exchange)


def _report(job: QueuedJob, progress: Progress) -> None:
    job.stages.append((progress.stage, progress.text))
    job.stop_if_cancelled()
