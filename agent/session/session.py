"""A session holds one recording's inputs, plan and trace. It neither prints nor reads a terminal."""

import json
import warnings
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from agent import loop, migrations
from agent.budget import UNLIMITED, Meter
from agent.config import Budgets
from agent.judging.assessment import Assessment, without_rubric
from agent.migrations import Json
from agent.models.clients import MakePlanner
from agent.outcomes.reading import Reading
from agent.plan.steps import Plan, Proposal
from agent.planner.planner import Planner
from agent.render import Renderer, Rendering, finished
from agent.restore import RestoringRenderer
from agent.session import carried_words, remeasuring, saved, values
from agent.session.exports import Exports, Kind
from agent.session.history import History
from agent.session.inputs import Inputs, read_inputs
from agent.session.results import Progress, Result, progress_of, result_of, unless_cancelled
from agent.session.saved import SavedSession
from agent.session.sheet import Sheet
from agent.session.transcript import Transcript
from agent.session.versions import FAILED_ITEM, Version
from agent.trace.events import PlanGiven, Status
from agent.trace.files import Files
from agent.trace.writer import Trace
from agent.validation import MAX_INSTRUCTION_CHARACTERS, shallow
from tools import cancelling
from tools.audio.clip import Clip
from tools.backends.capabilities import TRANSCRIBER
from tools.context import Context
from tools.errors import InputError, ToolError, readable
from tools.registry import all_tools

Returned = TypeVar("Returned")
OnProgress = Callable[[Progress], object]


@dataclass(frozen=True)
class EndedRound:
    """This is a round as it ended, with the state before it, so that a person can have it done otherwise."""

    instruction: str
    own: Assessment
    before: tuple[Assessment, tuple[str, ...], int]  # the outcome, the instructions and the position in the history
    position: int


class Session:
    """A session holds the edits of one recording, or of several that are combined. `Editor.open` makes one."""

    def __init__(
        self,
        inputs: Mapping[str, Clip],
        context: Context,
        meter: Meter,
        planner: MakePlanner | None = None,
        trace: Trace | None = None,
        files: Inputs | None = None,
        for_person: bool = False,
    ) -> None:
        self.trace, self.files = trace, files or Inputs()
        self._all_files = self.files  # A version may have added an input, which the others do not have.
        context = self.files.informing(context)
        self.renderer = Renderer(inputs, context, meter)
        if trace:
            self.renderer = RestoringRenderer(inputs, context, meter, trace=trace, files=Files(trace.folder, ()))
        self.outcome = Assessment(self.renderer.render(Plan()))
        self.instructions = ()
        self.history = History[Json]()
        self.version: Version
        self._add_version()
        self._budgets, self._make_planner = meter.budgets, planner
        self._planner: Planner | None = None
        self._for_person = for_person  # A person is not given the parts that were measured to be wrong.
        self._ended: EndedRound | None = None
        self._watch: cancelling.Watch | None = None  # of the call under way
        self.transcript = Transcript()

    # The public interface, which docs/python.md describes.

    @property
    def status(self) -> Status:
        """Return the status of the audio as it stands, over all its edits."""
        return self.outcome.status

    @property
    def notes(self) -> tuple[str, ...]:
        """Return the reasons why the status is not "verified", and what was left out or patched on reading."""
        return (*self.outcome.declined, *self.outcome.doubts, *self.files.notes)

    @property
    def samples(self) -> NDArray[np.float32]:
        """Return a copy of the audio as it stands, shaped (frames, channels)."""
        return np.array(self.outcome.rendering.output.clip.samples.T, np.float32)

    @property
    def rate_hz(self) -> int:
        return self.outcome.rendering.output.clip.rate_hz

    def tell(self, instruction: str, *, on_progress: OnProgress | None = None) -> Result:
        """Have the planner carry out an instruction. One that changes nothing leaves nothing to undo."""
        instruction = _checked(instruction)
        with self.call():
            return self._unless_unchanged(self.advance(instruction, on_progress))

    def choose(self, rival: int, *, on_progress: OnProgress | None = None) -> Result:
        """Carry out the last instruction again, as one of its result's `rivals` reads it. They are counted from 0."""
        with self.call():
            return self._unless_unchanged(self.advance_otherwise(rival, on_progress))

    def keep_attempt(self) -> Result:
        """Take the whole attempt at the last instruction, with the parts that were left out as wrong."""
        if not (ended := self.ended_round) or not (whole := ended.own.whole_attempt):
            raise InputError("nothing was left out of the last instruction")
        with self.call(UNLIMITED), self._instead_of(ended):
            self._announce(whole.rendering.plan)
            self.renderer.settled_rounds += 1  # Its steps have run, and are taken from the trace.
            self.renderer.render(whole.rendering.plan)
            return self._end_round(ended.instruction, whole)

    def apply(self, tool: str, /, *, on: str | None = None, **arguments: Any) -> Result:
        """Run one tool, with no planner. If it cannot run, this raises and nothing changes."""
        if tool not in all_tools():
            raise InputError(f"there is no tool {tool!r}; there is {', '.join(all_tools())}")
        try:
            written = json.dumps(shallow(arguments), ensure_ascii=False)
            written.encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"{tool} takes only what JSON can hold: {error}") from error
        instructions = (*self.instructions, f"{tool} {written}")
        proposal = Proposal(meets="", tool=tool, on=on, args=json.loads(written))
        plan, before = self.outcome.rendering.plan.patched([proposal], len(instructions)), self.outcome.rendering
        own = without_rubric(self.render(plan))
        own.verdicts = [verdict for verdict in own.verdicts if verdict.requirement.id == f"s{plan.ids_used}"]
        if own.rendering.mark == before.mark:
            self._announce(before.plan)
            return replace(result_of(own, before), changes=())
        with self.call(UNLIMITED):
            self.adopt(self.outcome.followed_by(own, len(instructions)), instructions)
        return result_of(own, before)

    def ask(self, question: str) -> str:
        """Answer a question about the audio as it stands. Nothing is edited."""

        def read() -> Reading:
            planner = self.planner()
            # The scene that edits go by may still list a sound that was removed, so the audio is listened to afresh.
            listener = Renderer(
                {"audio1": self.outcome.rendering.output.clip}, self.renderer.context, self.renderer.meter
            )
            return planner.read(loop.observe(listener.render(Plan()), [_checked(question)], planner, listener))

        with self.call():
            reading = self._run(read)
        if answer := reading.answer or reading.refusal:
            return answer
        raise InputError(f"that was understood as an edit, which `tell` carries out: {reading.meaning}")

    def scene(self) -> list[values.Part]:
        """Listen afresh to the audio as it stands, and return its speakers and sounds."""
        with self.call(UNLIMITED):
            scene = self.renderer.context.scene(self.outcome.rendering.output.clip)
            return self._run(partial(values.parts_of, scene))

    def spoken_words(self) -> list[values.Word]:
        """Return the words of the audio as it stands, as its subtitles have them."""
        if not self.renderer.context.backends.has(TRANSCRIBER):
            raise InputError("this config has no transcriber that works")
        return [values.Word.of(word, self.rate_hz) for word in self.words()]

    def measure(self) -> values.Measurements:
        return values.Measurements.of(self.outcome.rendering.output.clip, self.renderer.context.layout)

    def undo(self) -> bool:
        """Go back by one `tell` or `apply`. It returns False if there is none."""
        return self._go_to(self.history.back)

    def redo(self) -> bool:
        """Bring back what `undo` took away. It returns False if there is nothing to bring back."""
        return self._go_to(self.history.forward)

    def cancel(self) -> None:
        """Stop the call under way, which then raises `Cancelled` within a second. Any thread may call this."""
        if watch := self._watch:
            watch.cancelled.set()

    def correct_word(self, at_s: float, text: str) -> None:
        """Spell otherwise the word that is heard at that time. This changes the subtitles, and not the audio."""
        frame = self.outcome.rendering.output.clip.to_frames(at_s)
        word = next((word for word in self.words() if word.span.start <= frame < word.span.end), None)
        if not word or word.source not in self.transcript.scenes:
            raise InputError(f"no word of the recording is heard at {at_s:g} s")
        self.transcript.correct(word.source, self.transcript.scenes[word.source].words[word.number], text)

    def name_speaker(self, number: int, name: str) -> None:
        """Give a speaker, counted from 1, a name for the subtitles. An empty name takes it away."""
        if number not in {word.speaker for word in self.words()}:
            raise InputError(f"speaker {number} is not heard")
        self.transcript.name_speaker(number, name)

    def export(self, path: str | Path) -> Path:
        """Write the audio in the format that the suffix names, with the quality and tags of the input.

        A video's suffix keeps the input's picture, which is cut as the sound was.
        """
        return self._warned("media", Path(path))

    def export_files(self, path: str | Path) -> list[Path]:
        """Export, and return every file that was written. After a split, those are STEM.NAME.EXT beside the path."""
        with self.call(UNLIMITED):
            delivered = self._run(lambda: self.exports.checked_media(Path(path)))
        for text in delivered.remarks:
            warnings.warn(text, stacklevel=2)
        return delivered.paths

    def export_subtitles(self, path: str | Path) -> Path:
        """Write the words and speakers of the audio as it stands, as .srt, .vtt, .txt or .json."""
        return self._warned("subtitles", Path(path))

    def export_cut_list(self, path: str | Path) -> Path:
        """Write the timeline for another program, as .otio, as .edl, or as Audacity's labels in a .txt."""
        return self._warned("cut list", Path(path))

    def save(self, folder: str | Path) -> Path:
        """Write all that `Editor.reopen` needs to go on, the undo history included."""
        assert self.trace
        with self.call(UNLIMITED):
            self.keep_audio()
        saved.save(self._to_save(), self.trace.folder, Path(folder), self.files.protected)
        return Path(folder)

    # The rest is internal. The commands use it, since an item has one budget for all its rounds.

    def planner(self) -> Planner:
        assert self._make_planner
        if not self._planner:
            self._planner = self._make_planner(self.renderer)
            self.renderer.context = self.files.informing(self.renderer.context)  # Starting the planner may renew it.
        return self._planner

    def stop_if_cancelled(self) -> None:
        cancelling.check()

    @property
    def share_done(self) -> float | None:
        """Return how much of the export under way is written."""
        watch = self._watch
        return watch.share_done if watch else None

    def words(self) -> list[carried_words.PlacedWord]:
        """Return the words of the audio as it stands, listening to the inputs first if need be."""
        rendering, context = self.outcome.rendering, self.renderer.context
        with self.call(UNLIMITED):
            return self._run(lambda: carried_words.listened(self.transcript, rendering, context))

    def round(
        self, before: Rendering, instructions: Sequence[str], reading: Reading | None = None
    ) -> Generator[loop.Stage, None, Assessment]:
        """Return the stages of a round, which the caller runs one by one. The session itself stays as it is."""
        return loop.one_round(before, instructions, self.planner(), self.renderer, self._for_person, reading)

    def advance(
        self, instruction: str, on_progress: OnProgress | None = None, reading: Reading | None = None
    ) -> Result:
        """Carry out a round, which counts towards the status even if it changes nothing."""
        stages = self._run(lambda: self.round(self.outcome.rendering, (*self.instructions, instruction), reading))
        return self._end_round(instruction, self._watched(stages, on_progress))

    def advance_otherwise(self, rival: int, on_progress: OnProgress | None = None) -> Result:
        if not (ended := self.ended_round) or rival not in range(len(ended.own.rivals)):
            raise InputError("the last instruction has no such other reading")
        with self._instead_of(ended):
            self._announce(self.outcome.rendering.plan)
            return self.advance(ended.instruction, on_progress, ended.own.rivals[rival])

    @property
    def ended_round(self) -> EndedRound | None:
        """Return the last round, unless something else has been done since."""
        return self._ended if self._ended and self._ended.position == self.history.position else None

    @contextmanager
    def adding(self, path: Path, original: Path) -> Iterator[str]:
        """Yield the name of a further input. It belongs to the version that is made inside, and goes if none is."""
        known, position, earlier = self._all_files, self.history.position, list(self.files.sources)
        new = read_inputs([path], self.trace, originals=[original], first_number=len(known.sources) + 1)
        self._all_files, (name,) = known.joined(new), new.sources
        self._use_inputs([*earlier, name])
        try:
            yield name
        finally:
            if self.history.position == position:
                self._all_files = known
                self._use_inputs(earlier)
                new.sources[name].path.unlink()

    def rename_originals(self, originals: Sequence[Path]) -> None:
        self.files = self._all_files = replace(self._all_files, originals=originals)

    def follow(self, plan: Plan) -> None:
        """Render a saved plan."""
        plan = plan.for_inputs(self.outcome.rendering.saved_plan.made_for)
        self.renderer.captioning = False
        self._announce(plan)
        self.outcome = without_rubric(self.renderer.render(plan))

    def render(self, plan: Plan) -> Rendering:
        """Render a person's plan, or raise if a step cannot run. The session itself stays as it is."""
        with self.call(UNLIMITED):
            self._announce(plan)
            rendering = self._run(lambda: finished(self.renderer.steps(plan)))
            if failed := next((run for run in rendering.runs if run.error), None):
                raise ToolError(f"{failed.step.tool} cannot run as step {failed.step.id}: {failed.summary}")
            if rendering.lacking:
                raise ToolError(f"that cannot run here: {rendering.plan.steps[-1].args['reason']}")
        return rendering

    def adopt(self, outcome: Assessment, instructions: tuple[str, ...], always: bool = False) -> None:
        """Go on from this outcome. It is a new version, which can be undone, if its audio is new or if `always`."""
        is_new = outcome.rendering.mark != self.outcome.rendering.mark
        if is_new and any(verdict.rubric for verdict in self.outcome.verdicts):
            outcome = self._run(partial(remeasuring.remeasured, outcome, self.outcome, self.renderer.context))
        self.outcome, self.instructions = outcome, instructions
        if is_new or always:
            self._add_version()

    @property
    def instructions(self) -> tuple[str, ...]:
        return self._instructions

    @instructions.setter
    def instructions(self, told: tuple[str, ...]) -> None:
        self._instructions, self.renderer.settled_rounds = told, len(told)

    def describe(self, sheet: Sheet) -> None:
        """Keep the editor's view of the current version with it."""
        self.version = self.version.model_copy(update={"sheet": sheet})
        back = self.history.back
        self.history.states[self.history.position] = self.version.packed(self.history.states[back or 0])

    def take_over(self, folder: Path, earlier: SavedSession | None = None) -> None:
        """Go on from the work in a folder: a saved session, or an item of a run with its `earlier` history."""
        assert self.trace and isinstance(self.renderer, RestoringRenderer)
        earlier = earlier or saved.read(folder)
        hashes = self.outcome.rendering.saved_plan.made_for
        for (name, sha256), path in zip(earlier.input_hashes.items(), self.files.paths, strict=True):
            if hashes[name] != sha256 and not migrations.may_decode_otherwise(path):
                raise InputError("the inputs in that folder are not the ones with which the session was saved")
        self.trace.take_over(folder)
        self.renderer.read_records()
        self.history, self.transcript, meter = earlier.history, earlier.transcript, self.renderer.meter
        with meter.paused(), self.call(UNLIMITED):
            self._show(earlier.position)
        self.trace.meter = self.renderer.meter = meter

    def keep_audio(self) -> None:
        """Store the audio as it stands, however long it is."""
        self.renderer.keep_output(self.outcome.rendering)

    def keep_history(self, continues: str | None) -> None:
        """Write the history beside the trace, for a later command to carry on from."""
        assert self.trace
        self._to_save().model_copy(update={"continues": continues}).write(self.trace.folder)

    @property
    def exports(self) -> Exports:
        return Exports(self.outcome.rendering, self.files, self.renderer.context, self.transcript)

    def write(self, kind: Kind, path: Path) -> list[str]:
        """Export, for a caller that shows the notes itself."""
        with self.call(UNLIMITED):
            return self._run(lambda: self.exports.write(kind, path))

    @contextmanager
    def call(self, budgets: Budgets | None = None) -> Iterator[None]:
        """Give a call a whole budget. If it fails, the trace says that the earlier plan still holds."""
        assert self.trace
        if self.trace.closed:
            raise InputError("the editor that opened this session is closed")
        outer, self._watch = self._watch, self._watch or cancelling.Watch()
        self._planner = None  # A planner spends from the meter with which it was made.
        self.trace.meter = self.renderer.meter = Meter(budgets or self._budgets)
        try:
            yield
        except BaseException:
            self._announce(self.outcome.rendering.plan)
            raise
        finally:
            self._watch = outer

    def _run(self, work: Callable[[], Returned]) -> Returned:
        """Do a part of a call that can be cancelled. It may be left behind, so it must not change the audio."""
        return unless_cancelled(self._watch, work) if self._watch else work()

    def _warned(self, kind: Kind, path: Path) -> Path:
        for text in self.write(kind, path):
            warnings.warn(text, stacklevel=3)
        return path

    def _watched(self, stages: Generator[loop.Stage, None, Returned], on_progress: OnProgress | None) -> Returned:
        def next_progress() -> Progress:
            while not (progress := progress_of(next(stages))):
                cancelling.check()
            return progress

        while True:
            try:
                progress = self._run(next_progress)
            except StopIteration as stop:
                return cast(Returned, stop.value)
            if on_progress:
                on_progress(progress)

    def _end_round(self, instruction: str, own: Assessment) -> Result:
        before, instructions = (
            (self.outcome, self.instructions, self.history.position),
            (*self.instructions, instruction),
        )
        own = remeasuring.with_rubric(own, len(instructions), self.outcome.rendering)
        # A new instruction takes the place of one that failed before the session began.
        standing = [text for text in self.outcome.shortfalls if text not in self.outcome.by_round.get(FAILED_ITEM, [])]
        self.adopt(replace(self.outcome, shortfalls=standing).followed_by(own, len(instructions)), instructions)
        self._ended = EndedRound(instruction, own, before, self.history.position)
        return result_of(own, before[0].rendering)

    def _unless_unchanged(self, result: Result) -> Result:
        """Take back a round that made no new version, since no undo could take its notes away."""
        assert self._ended
        outcome, _, position = self._ended.before
        if self.history.position != position:
            return result
        if self.outcome.rendering is not outcome.rendering:
            self._announce(outcome.rendering.plan)
        self._stand_at(*self._ended.before)
        return replace(result, changes=())

    @contextmanager
    def _instead_of(self, ended: EndedRound) -> Iterator[None]:
        """Go back to before a round, and forward again if what is to replace it fails."""
        now = self.outcome, self.instructions, self.history.position
        self._stand_at(*ended.before)
        try:
            yield
        except BaseException:
            self._stand_at(*now)
            raise

    def _stand_at(self, outcome: Assessment, instructions: tuple[str, ...], position: int) -> None:
        if position != self.history.position:
            self.version = Version.unpacked(self.history.states[position])
        self.outcome, self.instructions, self.history.position = outcome, instructions, position

    def _add_version(self) -> None:
        self.version = Version.of(self.outcome, self.instructions)
        self.history.add(self.version.packed(self.history.current if self.history.states else {}))

    def _to_save(self) -> SavedSession:
        history, context = self.history, self.renderer.context
        return SavedSession(
            seed=context.seed,
            versions=history.states,
            follows=history.follows,
            position=history.position,
            track=self.files.track,
            originals=[readable(str(path)) for path in self._all_files.originals],
            defaults=context.defaults,
            transcript=self.transcript,
        )

    def _go_to(self, position: int | None) -> bool:
        if position is not None:
            with self.call(UNLIMITED):
                self._show(position)
        return position is not None

    def _show(self, position: int) -> None:
        version = Version.unpacked(self.history.states[position])
        self._announce(version.plan)
        self.renderer.settled_rounds, earlier = len(version.instructions), list(self.files.sources)
        self._use_inputs({*self.history.states[0]["plan"]["made_for"], *version.plan.made_for})
        try:
            rendering = self.renderer.render(version.plan)
            next(rendering.output.clip.views())  # Stored audio is read on first use, and may turn out to be damaged.
        except BaseException:
            self._use_inputs(earlier)
            raise
        finally:
            self.renderer.settled_rounds = len(self.instructions)
        self.outcome = version.outcome(rendering)
        self.version, self.instructions, self.history.position = version, version.instructions, position

    def _use_inputs(self, names: Collection[str]) -> None:
        if self.files.sources and self.files.sources.keys() != set(names):
            self.files = self._all_files.only(names)
            self.renderer.inputs, self.renderer.context = self.files.clips, self.files.informing(self.renderer.context)

    def _announce(self, plan: Plan) -> None:
        self.renderer.context.backends.emit(PlanGiven(plan=plan))


def _checked(text: str) -> str:
    if not text.strip():
        raise InputError("the instruction is empty")
    if len(text) > MAX_INSTRUCTION_CHARACTERS:
        raise InputError(f"an instruction has at most {MAX_INSTRUCTION_CHARACTERS} characters")
    return readable(text.strip())
