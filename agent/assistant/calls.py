"""Define what an assistant can call. The docstrings of the methods are written for it."""

import inspect
import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from agent.assistant.folders import Folders
from agent.assistant.unexported import Unexported
from agent.session import exports
from agent.session.editor import Editor
from agent.session.results import Result
from agent.session.session import OnProgress, Session
from tools.errors import InputError, readable
from tools.inspections import inspections
from tools.registry import Tool, arguments_of, offered
from tools.scene import outline
from tools.storage import DRAFT, temporary_folder

SCENE_WORDS = 1000
Reply = dict[str, Any]
Track = Annotated[str | None, Field(description="audio1, audio2 and so on; by default, the result so far")]


@dataclass(frozen=True)
class Call:
    description: str
    arguments: type[BaseModel]
    run: Callable[..., Reply]
    read_only: bool = False


class Calls:
    """One recording is open at a time."""

    def __init__(self, editor: Editor, folders: Folders, capabilities: Collection[str], work_folder: Path) -> None:
        self._editor, self.folders, self._work_folder = editor, folders, work_folder
        self._unexported: Unexported | None = None
        self._opened: Session | None = None
        self.on_progress: OnProgress | None = None
        self.by_name: dict[str, Call] = {}
        for method in (Calls.open, Calls.scene, Calls.tell, Calls.undo, Calls.redo, Calls.export):
            described, own = inspect.getdoc(method) or "", getattr(self, method.__name__)
            self.by_name[method.__name__] = Call(described, arguments_of(method), own, method is Calls.scene)
        for name, inspection in inspections(capabilities).items():
            arguments, run = _on_a_track(inspection.arguments), partial(self._inspect, name)
            self.by_name[f"inspect_{name}"] = Call(inspection.doc, arguments, run, read_only=True)
        for name, tool in offered(capabilities).items():
            self.by_name[name] = Call(_described(tool), _on_a_track(tool.arguments), partial(self._apply, name))

    def cancel(self) -> None:
        if self._opened:
            self._opened.cancel()

    def open(
        self,
        paths: Annotated[list[str], Field(min_length=1, max_length=16)],
        track: int | None = None,
        afresh: bool = False,
    ) -> Reply:
        """Open audio or video files as audio1, audio2 and so on. Edits of them that were never exported come back.

        afresh drops those edits. track chooses among the audio tracks of a file, counted from 1.
        """
        found = [self.folders.inside(path) for path in paths]
        session = self._editor.open(*found, track=track)
        if self._unexported:
            self._unexported.release()
        self._opened, self._unexported = None, Unexported(self._work_folder, found, track)
        if afresh:
            self._unexported.drop()
        elif self._unexported.exists:
            session.take_over(self._unexported.folder)
        self._opened = session
        self.folders.inputs += found
        inputs = {
            name: {"seconds": round(clip.duration_s, 3), "rate_hz": clip.rate_hz, "channels": clip.channels}
            for name, clip in self._opened.renderer.inputs.items()
        }
        return {"inputs": inputs, "notes": self._opened.notes, **self._state()}

    def scene(self, topic: str = "") -> Reply:
        """List the speakers, sentences and sounds of each input, and the steps so far.

        A target can give any listed name as its name. Of a long recording, the sentences nearest to topic are shown.
        """
        renderer = self._session.renderer
        with self._session.call():
            scenes = {
                name: outline.lines(renderer.context.scene(clip), topic, SCENE_WORDS)
                for name, clip in renderer.inputs.items()
            }
        return {"inputs": scenes, **self._state()}

    def tell(self, instruction: str) -> Reply:
        """Have the editor's own planner carry out an instruction in plain words, and check the result against it."""
        return self._reported(self._session.tell(instruction, on_progress=self.on_progress))

    def undo(self) -> Reply:
        """Take back the last edit, exactly."""
        return {"undone": self._session.undo(), **self._saved_state()}

    def redo(self) -> Reply:
        """Bring back the edit that was last undone."""
        return {"redone": self._session.redo(), **self._saved_state()}

    def export(self, path: str, kind: exports.Kind = "media", overwrite: bool = False) -> Reply:
        """Write the audio or video (media), its subtitles, the cut list or the plan, in the format of the suffix.

        An input is never overwritten, and another file only with overwrite.
        """
        session, wanted = self._session, self.folders.writable(path, overwrite)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        # An export may put other tracks beside its file, and their names are checked before anything is replaced.
        with temporary_folder(DRAFT, wanted.parent) as drafts:
            notes = exports.write(session, kind, drafts / wanted.name)
            moves = {
                draft: self.folders.writable(str(wanted.with_name(draft.name)), overwrite)
                for draft in sorted(drafts.iterdir())
            }
            for draft, final in moves.items():
                draft.replace(final)
        if kind == "media" and self._unexported:
            self._unexported.drop()
        return {"written": [readable(str(final)) for final in moves.values()], "notes": notes, **self._state()}

    @property
    def _session(self) -> Session:
        if not self._opened:
            raise InputError("nothing is open. Call open first")
        return self._opened

    def _inspect(self, name: str, /, on: str | None = None, **arguments: Any) -> Reply:
        session = self._session
        rendering = session.outcome.rendering
        with session.call():
            return {"answer": session.renderer.inspect(rendering, name, on or rendering.plan.output, arguments)}

    def _apply(self, tool: str, /, **arguments: Any) -> Reply:
        return self._reported(self._session.apply(tool, **arguments))

    def _reported(self, result: Result) -> Reply:
        own = [run for run in self._session.outcome.rendering.runs if run.step.round == len(self._session.instructions)]
        checks = [check.model_dump(include={"name", "passed", "evidence"}) for run in own for check in run.checks]
        return {**asdict(result), "checks": checks if result.changes else [], **self._saved_state()}

    def _saved_state(self) -> Reply:
        assert self._unexported
        try:
            self._unexported.save(self._session)
        except OSError as error:
            return {"not_saved": readable(f"the edits end with this server unless exported: {error}"), **self._state()}
        return self._state()

    def _state(self) -> Reply:
        session = self._session
        rendering = session.outcome.rendering
        steps = {run.step.id: run.summary for run in rendering.runs}
        seconds = round(rendering.output.clip.duration_s, 3)
        return {"so_far": {"status": session.status, "notes": session.notes, "steps": steps, "seconds": seconds}}


def _on_a_track(arguments: type[BaseModel]) -> type[BaseModel]:
    return create_model(arguments.__name__, __base__=arguments, on=(Track, None))


def _described(tool: Tool) -> str:
    request, arguments = next(iter(tool.examples.items()))
    return f"{tool.doc}\n\nFor example, {request!r} is {json.dumps(arguments, ensure_ascii=False)}."
