"""Define what an assistant can call. The docstrings of the methods are written for it."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from inspect import getdoc
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from agent.assistant.folders import Folders
from agent.assistant.unexported import Unexported
from agent.outcomes.fates import Fate
from agent.render import Rendering
from agent.session import carried_sounds, exports
from agent.session.editor import Editor
from agent.session.input_scene import lanes
from agent.session.results import Result, unless_cancelled
from agent.session.session import OnProgress, Session
from tools import cancelling
from tools.errors import InputError, readable
from tools.inspections import inspections
from tools.registry import ToolSpec, arguments_of, offered
from tools.scene import outline
from tools.scene.scene import Scene
from tools.storage import DRAFT, temporary_folder

SCENE_WORDS = 1000
GONE_SHARE = 0.9  # of a part that is no longer heard
Reply = dict[str, Any]
Track = Annotated[str, Field(description="audio1, audio2 and so on; by default, the result so far")]
# It is text, since some clients refuse an object whose keys are not listed. An object is taken as well.
Arguments = Annotated[
    str,
    BeforeValidator(lambda given: given if isinstance(given, str) else json.dumps(given)),
    Field(description='a JSON object, such as {"target": {"first_s": 2}}'),
]
_OBJECT = TypeAdapter(dict[str, Any])


@dataclass(frozen=True)
class Call:
    description: str
    arguments: type[BaseModel]
    run: Callable[..., Reply]
    read_only: bool
    needs_session: bool


class Calls:
    """One recording is open at a time."""

    def __init__(self, editor: Editor, folders: Folders, capabilities: Collection[str], work_folder: Path) -> None:
        self._editor, self.folders, self._work_folder = editor, folders, work_folder
        self._unexported: Unexported | None = None
        self._opened: Session | None = None
        self.watch = cancelling.Watch()  # of the call under way
        self.on_progress: OnProgress | None = None
        self._edits, self._inspections = offered(capabilities), inspections(capabilities)
        self.by_name: dict[str, Call] = {}
        for name in (
            "open",
            "scene",
            "tools",
            "inspect",
            "apply",
            "tell",
            "choose",
            "keep_attempt",
            "undo",
            "redo",
            "export",
        ):
            method, only_looks = getattr(Calls, name), name in ("scene", "tools", "inspect")
            self.by_name[name] = Call(
                getdoc(method) or "", arguments_of(method), getattr(self, name), only_looks, name != "tools"
            )

    def cancel(self) -> None:
        if self._opened:
            self._opened.cancel()

    def open(
        self,
        paths: Annotated[list[str], Field(min_length=1, max_length=16)],
        track: int = 0,
        afresh: bool = False,
    ) -> Reply:
        """Open audio or video files as audio1, audio2 and so on. Edits of them that were never exported come back.

        afresh drops those edits. track chooses among the audio tracks of a file, counted from 1.
        """
        found = [self.folders.inside(path) for path in paths]
        session = unless_cancelled(self.watch, partial(self._editor.open, *found, track=track or None))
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
        """List each input's speakers, sentences and sounds, those that are not in the result, and the steps so far.

        A target can give any listed name as its name. Of a long recording, the sentences nearest to topic are shown.
        """
        with self._session.call():
            return unless_cancelled(self.watch, partial(_scenes, self._session, topic)) | self._state()

    def tools(self, name: str = "") -> Reply:
        """List the edits that apply can make and the inspections, or give the arguments of the one that is named."""
        if not name:
            kinds: dict[str, Mapping[str, ToolSpec]] = {"edits": self._edits, "inspections": self._inspections}
            return {kind: {each.name: each.summary for each in own.values()} for kind, own in kinds.items()}
        if not (found := self._edits.get(name) or self._inspections.get(name)):
            raise InputError(f"there is no edit or inspection called {name!r}. Call tools with no name for the list")
        return {"does": found.doc, "examples": dict(found.examples), "arguments": found.arguments.model_json_schema()}

    def inspect(self, name: str, arguments: Arguments = "{}", on: Track = "") -> Reply:
        """Measure, find or transcribe something, with one of the inspections that tools lists. Nothing changes."""
        if name not in self._inspections:
            raise InputError(f"there is no inspection {name!r}; there is {', '.join(self._inspections)}")
        session, given = self._session, _OBJECT.validate_json(arguments)
        rendering = session.outcome.rendering
        with session.call():
            look = partial(session.renderer.inspect, rendering.workspace, name, on or rendering.plan.output, given)
            return {"answer": unless_cancelled(self.watch, partial(look, afresh=True))}

    def apply(self, tool: str, arguments: Arguments = "{}", on: Track = "") -> Reply:
        """Make one of the edits that tools lists, such as cut, volume or fade. The reply has its checks and status."""
        return self._reported(self._session.apply(tool, **{"on": on or None} | _OBJECT.validate_json(arguments)))

    def tell(self, instruction: str) -> Reply:
        """Have the editor's own planner carry out an instruction in plain words, and check the result against it."""
        return self._reported(self._session.tell(instruction, on_progress=self.on_progress))

    def choose(self, rival: int) -> Reply:
        """Do the last tell again, as one of the rivals in its reply reads it, counted from 0. Ask the user which."""
        return self._reported(self._session.choose(rival, on_progress=self.on_progress))

    def keep_attempt(self) -> Reply:
        """Put back the parts that the last tell left out because they were measured to be wrong."""
        return self._reported(self._session.keep_attempt())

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
            notes = session.write(kind, drafts / wanted.name)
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

    def _reported(self, result: Result) -> Reply:
        own = [run for run in self._session.outcome.rendering.runs if run.step.round == len(self._session.instructions)]
        checks = [check.model_dump(include={"name", "passed", "evidence"}) for run in own for check in run.checks]
        state = self._saved_state()
        if not result.changes:  # The status of the earlier edits would seem to be that of this call.
            state["so_far"].pop("status", None)
        return {**asdict(result), "checks": checks if result.changes else [], **state}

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
        status = {"status": session.status} if steps else {}
        return {"so_far": {**status, "notes": session.notes, "steps": steps, "seconds": seconds}}


def _scenes(session: Session, topic: str) -> Reply:
    rendering, lines, gone = session.outcome.rendering, {}, {}
    for name, take in rendering.workspace.originals.items():
        scene = session.renderer.context.scene(take.clip)
        lines[name] = outline.lines(scene, topic, SCENE_WORDS)
        if rendering.runs and (lost := _no_longer_heard(scene, name, rendering)):
            gone[name] = lost
    return {"inputs": lines, "not_in_the_result": gone}


def _no_longer_heard(scene: Scene, name: str, rendering: Rendering) -> list[str]:
    take, parts = rendering.workspace.originals[name], scene.parts
    spoken = [*parts.speakers, *parts.sentences]
    lost = [part for part in spoken if Fate(take, part.spans, rendering.output).lost_share > GONE_SHARE]
    # A sound that was taken out from under speech leaves its stretch as loud as it was.
    places = carried_sounds.placed(lanes(parts.sounds, take.clip.rate_hz), name, rendering)
    lost += [part for part, spans in zip(parts.sounds, places, strict=True) if not spans]
    return [part.name for part in lost]
