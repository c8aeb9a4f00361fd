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

from agent import loop
from agent.budget import Meter
from agent.models.clients import MakePlanner
from agent.plan.steps import Plan, Proposal
from agent.planner.planner import Planner
from agent.render import Renderer, Rendering, finished
from agent.rubrics.outcome import Outcome, without_rubric
from agent.session import history, subtitles
from agent.session.history import History, Version
from agent.session.inputs import Inputs
from agent.session.results import Cancelled, Progress, Result, progress_of, result_of
from agent.trace.events import PlanGiven, Status
from agent.trace.writer import Trace
from agent.validation import MAX_INSTRUCTION_CHARACTERS, shallow
from tools.audio.clip import Clip
from tools.audio.take import Take
from tools.context import Context
from tools.errors import InputError, ToolError, readable
from tools.media import cut_list, delivery, writing
from tools.media.export_checks import Delivered
from tools.registry import all_tools
from tools.storage import write_text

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
        self.renderer = Renderer(inputs, context, meter)
        self.outcome = Outcome(self.renderer.render(Plan()))
        self.instructions: tuple[str, ...] = ()
        self._make_planner, self._trace, self._files = planner, trace, files or Inputs()
        self._planner: Planner | None = None
        self._history = History(
            seed=context.seed,
            versions=[Version.of(self.outcome, ())],
            track=self._files.track,
        )
        self._cancelled = threading.Event()

    # The public interface, which docs/python.md describes.

    @property
    def status(self) -> Status:
        """Return the status of the audio as it stands, over all its edits."""
        return self.outcome.status

    @property
    def notes(self) -> tuple[str, ...]:
        """Return the reasons why the status is not "verified", and what was left out or patched on reading."""
        return (*self.outcome.declined, *self.outcome.doubts, *self._files.notes)

    @property
    def samples(self) -> NDArray[np.float32]:
        """Return a copy of the audio as it stands, shaped (frames, channels)."""
        return np.array(self.outcome.rendering.output.clip.samples.T, np.float32)

    @property
    def rate_hz(self) -> int:
        return self.outcome.rendering.output.clip.rate_hz

    def tell(self, instruction: str, *, on_progress: OnProgress | None = None) -> Result:
        """Have the planner carry out an instruction. One that changes nothing leaves nothing to undo."""
        instructions = (*self.instructions, _checked(instruction))
        with self._call():
            own = self._watched(self.round(self.outcome.rendering, instructions), on_progress)
            return self._adopt(own, instructions)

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
        plan = self.outcome.rendering.plan.patched([proposal], len(instructions))
        with self._call():
            self._announce(plan)
            rendering = self._watched(self.renderer.steps(plan), None)
            if rendering.lacking or any(run.error for run in rendering.runs):
                raise ToolError(f"{tool} cannot run: {_why_not(rendering)}")
            own = without_rubric(rendering)
            step_id = f"s{plan.ids_used}"
            own.verdicts = [verdict for verdict in own.verdicts if verdict.requirement.id == step_id]
            return self._adopt(own, instructions)

    def ask(self, question: str) -> str:
        """Answer a question about the audio as it stands. Nothing is edited."""
        with self._call():
            planner = self.planner()
            # The scene that edits go by may still list a sound that was removed, so the audio is listened to afresh.
            listener = Renderer(
                {"audio1": self.outcome.rendering.output.clip}, self.renderer.context, self.renderer.meter
            )
            rubric = planner.expect(loop.observe(listener.render(Plan()), [_checked(question)], planner, listener))
        if answer := rubric.answer or rubric.refusal:
            return answer
        raise InputError(f"that was understood as an edit, which `tell` carries out: {rubric.meaning}")

    def undo(self) -> bool:
        """Go back by one `tell` or `apply`. It returns False if there is none."""
        return self._go_to(self._history.position - 1)

    def redo(self) -> bool:
        """Bring back what `undo` took away. It returns False if there is nothing to bring back."""
        return self._go_to(self._history.position + 1)

    def cancel(self) -> None:
        """Stop the `tell` or `apply` under way, at the end of its current stage. Any thread may call this."""
        self._cancelled.set()

    def export(self, path: str | Path) -> Path:
        """Write the audio in the format that the suffix names, with the quality and tags of the input.

        A video's suffix keeps the input's picture, which is cut as the sound was.
        """
        path = Path(path)
        writing.check_output(path, self._files.protected)
        delivered = self.write(path)
        clipped = [f"{delivered.clipped_samples} samples clipped in {path}"] if delivered.clipped_samples else []
        for text in (*clipped, *delivered.faults, *delivered.notes):
            warnings.warn(text, stacklevel=2)
        return path

    def export_subtitles(self, path: str | Path) -> Path:
        """Listen to the audio as it stands, and write its words and speakers as .srt, .vtt, .txt or .json."""
        with self._call():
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
        assert self._trace
        history.save(self.history_to_save(), self._trace.folder, Path(folder))
        return Path(folder)

    # The rest is internal. The commands use it, since an item has one budget for all its rounds.

    def planner(self) -> Planner:
        assert self._make_planner
        self._planner = self._planner or self._make_planner(self.renderer)
        return self._planner

    def round(self, before: Rendering, instructions: Sequence[str]) -> Generator[loop.Stage, None, Outcome]:
        """Return the stages of a round, which the caller runs one by one. The session itself stays as it is."""
        return loop.one_round(before, instructions, self.planner(), self.renderer)

    def advance(self, instruction: str) -> Result:
        """Carry out a round, which counts towards the status even if it changes nothing."""
        self.instructions += (instruction,)
        before = self.outcome.rendering
        own = finished(self.round(before, self.instructions))
        self.outcome = self.outcome.followed_by(own, len(self.instructions))
        if own.rendering.output.clip.sha256 != before.output.clip.sha256:
            self._history.add(Version.of(self.outcome, self.instructions))
        return result_of(own, before)

    def follow(self, plan: Plan) -> None:
        """Render a saved plan."""
        plan = plan.for_inputs(self._history.versions[0].plan.made_for)
        self.renderer.captioning = False
        self._announce(plan)
        self.outcome = without_rubric(self.renderer.render(plan))

    def resume(self, saved: History) -> None:
        """Take over a history, and render the version at which it stands."""
        if saved.versions[0].plan.made_for != self._history.versions[0].plan.made_for:
            raise InputError("the inputs in that folder are not the ones with which the session was saved")
        self._history = saved.model_copy(update={"versions": list(saved.versions), "follows": None})
        self._show(saved.position)

    def history_to_save(self) -> History:
        """Return the history, with what else a session needs in order to go on as this one would."""
        originals = [readable(str(path)) for path in self._files.originals]
        return self._history.model_copy(update={"originals": originals, "defaults": self.renderer.context.defaults})

    def keep_history(self, follows: str | None) -> None:
        """Write the history beside the trace, for a later command to carry on from."""
        assert self._trace
        write_text(
            self._trace.folder / history.NAME, self._history.model_copy(update={"follows": follows}).model_dump_json()
        )

    def write(self, path: Path, take: Take | None = None) -> Delivered:
        """Write the audio as it stands, or else `take`, like the input that it begins with."""
        files, rendering = self._files, self.outcome.rendering
        delivered = delivery.deliver(take or rendering.output, path, files.sources, files.protected)
        if not take and (left_out := self._left_out()):
            # Whoever gives several files and gets the first alone most likely wanted the same edit of each.
            is_first_alone = rendering.plan.needed() & set(files.sources) == {"audio1"}
            (delivered.faults if is_first_alone else delivered.notes).append(left_out)
        return delivered

    def write_subtitles(self, path: Path) -> list[str]:
        """Write the words and return notes. The output is heard afresh, since an edit may have changed what is said."""
        writing.check_output(path, self._files.protected, subtitles.SUFFIXES)
        return subtitles.write(self.renderer.context.scene(self.outcome.rendering.output.clip), path)

    def write_cut_list(self, path: Path) -> list[str]:
        files = self._files
        writing.check_output(path, files.protected, cut_list.SUFFIXES)
        originals = dict(zip(files.sources, files.originals, strict=True))
        return cut_list.write(self.outcome.rendering.output, path, files.sources, originals)

    def _left_out(self) -> str | None:
        """Say which of several inputs the output was not made from."""
        needed, files = self.outcome.rendering.plan.needed(), self._files
        unused = [path.name for name, path in zip(files.sources, files.originals, strict=True) if name not in needed]
        if not unused:
            return None
        return readable(
            f"nothing of {', '.join(unused)} is in the output. Files that are given together make one result; "
            "to edit each by itself, give a folder as the output"
        )

    @contextmanager
    def _call(self) -> Iterator[None]:
        """Give a call a whole budget. If it fails, the trace says that the earlier plan still holds."""
        assert self._trace
        if self._trace.closed:
            raise InputError("the editor that opened this session is closed")
        self._cancelled.clear()
        self._planner = None  # A planner spends from the meter with which it was made.
        self._trace.meter = self.renderer.meter = Meter(self.renderer.meter.budgets)
        try:
            yield
        except BaseException:
            self._announce(self.outcome.rendering.plan)
            raise

    def _watched(self, stages: Generator[loop.Stage, None, Returned], on_progress: OnProgress | None) -> Returned:
        while not self._cancelled.is_set():
            try:
                progress = progress_of(next(stages))
            except StopIteration as stop:
                return cast(Returned, stop.value)
            if progress and on_progress:
                on_progress(progress)
        raise Cancelled("the edit was cancelled")

    def _adopt(self, own: Outcome, instructions: tuple[str, ...]) -> Result:
        before = self.outcome.rendering
        result = result_of(own, before)
        if result.status == "failed" or own.rendering.output.clip.sha256 == before.output.clip.sha256:
            if own.rendering is not before:
                self._announce(before.plan)
            return replace(result, changes=())
        self.outcome, self.instructions = self.outcome.followed_by(own, len(instructions)), instructions
        self._history.add(Version.of(self.outcome, instructions))
        return result

    def _go_to(self, position: int) -> bool:
        if not 0 <= position < len(self._history.versions):
            return False
        with self._call():
            self._show(position)
        return True

    def _show(self, position: int) -> None:
        version = self._history.versions[position]
        self._announce(version.plan)
        self.outcome = version.outcome(self.renderer.render(version.plan))
        self.instructions, self._history.position = version.instructions, position

    def _announce(self, plan: Plan) -> None:
        self.renderer.context.backends.emit(PlanGiven(plan=plan))


def _checked(text: str) -> str:
    if not text.strip():
        raise InputError("the instruction is empty")
    if len(text) > MAX_INSTRUCTION_CHARACTERS:
        raise InputError(f"an instruction has at most {MAX_INSTRUCTION_CHARACTERS} characters")
    return readable(text.strip())


def _why_not(rendering: Rendering) -> str:
    errors = [run.summary for run in rendering.runs if run.error]
    return errors[0] if errors else str(rendering.plan.steps[-1].args["reason"])
