"""A session holds one recording's inputs, plan and trace. It neither prints nor reads a terminal."""

import json
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from agent import loop, migrations, privacy
from agent.budget import UNLIMITED, Meter
from agent.config import Budgets
from agent.judging.assessment import Assessment, without_rubric
from agent.migrations import Json
from agent.models.clients import MakePlanner
from agent.plan.steps import Plan, Proposal
from agent.planner.planner import Planner
from agent.render import Renderer, Rendering
from agent.restore import RestoringRenderer
from agent.session import saved, subtitles
from agent.session.history import History
from agent.session.inputs import Inputs
from agent.session.results import Cancelled, Progress, Result, progress_of, result_of
from agent.session.saved import SavedSession
from agent.session.sheet import Sheet
from agent.session.versions import Version
from agent.trace.events import PlanGiven, Status
from agent.trace.files import Files
from agent.trace.writer import Trace
from agent.validation import MAX_INSTRUCTION_CHARACTERS, shallow
from tools.audio.clip import Clip
from tools.audio.take import Take
from tools.context import Context
from tools.errors import InputError, ToolError, readable
from tools.media import cut_list, delivery, writing
from tools.media.export_checks import Delivered
from tools.registry import all_tools

Returned = TypeVar("Returned")
OnProgress = Callable[[Progress], object]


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
    ) -> None:
        self.trace, self.files = trace, files or Inputs()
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
        self._cancelled = threading.Event()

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
        instruction, before = _checked(instruction), (self.outcome, self.instructions, self.history.position)
        with self.call():
            result = self.advance(instruction, on_progress)
        if self.history.position != before[2]:
            return result
        if self.outcome.rendering is not before[0].rendering:
            self._announce(before[0].rendering.plan)
        self.outcome, self.instructions, _ = before
        return replace(result, changes=())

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
        if own.rendering.output.clip.sha256 == before.output.clip.sha256:
            self._announce(before.plan)
            return replace(result_of(own, before), changes=())
        self.adopt(self.outcome.followed_by(own, len(instructions)), instructions)
        return result_of(own, before)

    def ask(self, question: str) -> str:
        """Answer a question about the audio as it stands. Nothing is edited."""
        with self.call():
            planner = self.planner()
            # The scene that edits go by may still list a sound that was removed, so the audio is listened to afresh.
            listener = Renderer(
                {"audio1": self.outcome.rendering.output.clip}, self.renderer.context, self.renderer.meter
            )
            reading = planner.read(loop.observe(listener.render(Plan()), [_checked(question)], planner, listener))
        if answer := reading.answer or reading.refusal:
            return answer
        raise InputError(f"that was understood as an edit, which `tell` carries out: {reading.meaning}")

    def undo(self) -> bool:
        """Go back by one `tell` or `apply`. It returns False if there is none."""
        return self._go_to(self.history.back)

    def redo(self) -> bool:
        """Bring back what `undo` took away. It returns False if there is nothing to bring back."""
        return self._go_to(self.history.forward)

    def cancel(self) -> None:
        """Stop the `tell` or `apply` under way, at the end of its current stage. Any thread may call this."""
        self._cancelled.set()

    def export(self, path: str | Path) -> Path:
        """Write the audio in the format that the suffix names, with the quality and tags of the input.

        A video's suffix keeps the input's picture, which is cut as the sound was.
        """
        path = Path(path)
        writing.check_output(path, self.files.protected)
        delivered = self.write(path)
        clipped = [f"{delivered.clipped_samples} samples clipped in {path}"] if delivered.clipped_samples else []
        for text in (*clipped, *delivered.faults, *delivered.notes):
            warnings.warn(text, stacklevel=2)
        return path

    def export_subtitles(self, path: str | Path) -> Path:
        """Listen to the audio as it stands, and write its words and speakers as .srt, .vtt, .txt or .json."""
        with self.call():
            notes = self.write_subtitles(Path(path))
        for text in notes:
            warnings.warn(text, stacklevel=2)
        return Path(path)

    def export_cut_list(self, path: str | Path) -> Path:
        """Write the timeline for another program, as .otio, as .edl, or as Audacity's labels in a .txt."""
        for text in self.write_cut_list(Path(path)):
            warnings.warn(text, stacklevel=2)
        return Path(path)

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
        self._planner = self._planner or self._make_planner(self.renderer)
        return self._planner

    def stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("the edit was cancelled")

    def round(self, before: Rendering, instructions: Sequence[str]) -> Generator[loop.Stage, None, Assessment]:
        """Return the stages of a round, which the caller runs one by one. The session itself stays as it is."""
        return loop.one_round(before, instructions, self.planner(), self.renderer)

    def advance(self, instruction: str, on_progress: OnProgress | None = None) -> Result:
        """Carry out a round, which counts towards the status even if it changes nothing."""
        instructions, before = (*self.instructions, instruction), self.outcome.rendering
        own = self._watched(self.round(before, instructions), on_progress)
        self.adopt(self.outcome.followed_by(own, len(instructions)), instructions)
        return result_of(own, before)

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
            rendering = self._watched(self.renderer.steps(plan), None)
            if failed := next((run for run in rendering.runs if run.error), None):
                raise ToolError(f"{failed.step.tool} cannot run as step {failed.step.id}: {failed.summary}")
            if rendering.lacking:
                raise ToolError(f"that cannot run here: {rendering.plan.steps[-1].args['reason']}")
        return rendering

    def adopt(self, outcome: Assessment, instructions: tuple[str, ...], always: bool = False) -> None:
        """Go on from this outcome. It is a new version, which can be undone, if its audio is new or if `always`."""
        is_new = outcome.rendering.output.clip.sha256 != self.outcome.rendering.output.clip.sha256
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
        self.history, meter = earlier.history, self.renderer.meter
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

    def write(self, path: Path, take: Take | None = None, replaceable: Sequence[Path] = ()) -> Delivered:
        """Write the audio as it stands, or else `take`, like the input that it begins with.

        Of the files beside it, only the `replaceable` ones may be written over with its other tracks.
        """
        files, rendering = self.files, self.outcome.rendering
        delivered = delivery.deliver(take or rendering.output, path, files.sources, files.protected, replaceable)
        privacy.protect_files(delivered.paths, files.protected)
        if not take and (left_out := self._left_out()):
            # Whoever gives several files and gets the first alone most likely wanted the same edit of each.
            is_first_alone = rendering.plan.needed() & set(files.sources) == {"audio1"}
            (delivered.faults if is_first_alone else delivered.notes).append(left_out)
        return delivered

    def write_subtitles(self, path: Path) -> list[str]:
        """Write the words and return notes. The output is heard afresh, since an edit may have changed what is said."""
        writing.check_output(path, self.files.protected, subtitles.SUFFIXES)
        output = self.outcome.rendering.output
        notes = subtitles.write(self.renderer.context.scene(output.clip), path, output)
        privacy.protect_files([path], self.files.protected)
        return notes

    def write_cut_list(self, path: Path) -> list[str]:
        files = self.files
        writing.check_output(path, files.protected, cut_list.SUFFIXES)
        originals = dict(zip(files.sources, files.originals, strict=True))
        notes = cut_list.write(self.outcome.rendering.output, path, files.sources, originals)
        privacy.protect_files([path], files.protected)
        return notes

    def _left_out(self) -> str | None:
        """Say which of several inputs the output was not made from."""
        needed, files = self.outcome.rendering.plan.needed(), self.files
        unused = [path.name for name, path in zip(files.sources, files.originals, strict=True) if name not in needed]
        if not unused:
            return None
        return readable(
            f"nothing of {', '.join(unused)} is in the output. Files that are given together make one result; "
            "to edit each by itself, give a folder as the output"
        )

    @contextmanager
    def call(self, budgets: Budgets | None = None) -> Iterator[None]:
        """Give a call a whole budget. If it fails, the trace says that the earlier plan still holds."""
        assert self.trace
        if self.trace.closed:
            raise InputError("the editor that opened this session is closed")
        self._cancelled.clear()
        self._planner = None  # A planner spends from the meter with which it was made.
        self.trace.meter = self.renderer.meter = Meter(budgets or self._budgets)
        try:
            yield
        except BaseException:
            self._announce(self.outcome.rendering.plan)
            raise
        finally:
            self._cancelled.clear()

    def _watched(self, stages: Generator[loop.Stage, None, Returned], on_progress: OnProgress | None) -> Returned:
        while True:
            self.stop_if_cancelled()
            try:
                progress = progress_of(next(stages))
            except StopIteration as stop:
                return cast(Returned, stop.value)
            if progress and on_progress:
                on_progress(progress)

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
            originals=[readable(str(path)) for path in self.files.originals],
            defaults=context.defaults,
        )

    def _go_to(self, position: int | None) -> bool:
        if position is not None:
            with self.call(UNLIMITED):
                self._show(position)
        return position is not None

    def _show(self, position: int) -> None:
        version = Version.unpacked(self.history.states[position])
        self._announce(version.plan)
        self.renderer.settled_rounds = len(version.instructions)
        try:
            rendering = self.renderer.render(version.plan)
            next(rendering.output.clip.views())  # Stored audio is read on first use, and may turn out to be damaged.
        finally:
            self.renderer.settled_rounds = len(self.instructions)
        self.outcome = version.outcome(rendering)
        self.version, self.instructions, self.history.position = version, version.instructions, position

    def _announce(self, plan: Plan) -> None:
        self.renderer.context.backends.emit(PlanGiven(plan=plan))


def _checked(text: str) -> str:
    if not text.strip():
        raise InputError("the instruction is empty")
    if len(text) > MAX_INSTRUCTION_CHARACTERS:
        raise InputError(f"an instruction has at most {MAX_INSTRUCTION_CHARACTERS} characters")
    return readable(text.strip())
