"""An observation is what the planner knows when a round begins."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

from agent.config import Guidance
from agent.judging.nothing_else import Parts
from agent.outcomes.fates import Fate
from agent.outcomes.follow_ups import FollowUp
from agent.outcomes.kind import Outcome, all_kinds
from agent.plan.steps import ADJUST, UNDO
from agent.planner.directives import DIRECTIVES
from agent.render import Rendering
from tools.audio import timemap
from tools.audio.spans import Span, complement, describe, intersection
from tools.audio.take import Take
from tools.context import Context
from tools.music.form import Section
from tools.registry import Tool, ToolSpec
from tools.scene import outline
from tools.scene.entries import Part
from tools.scene.target import Portion
from tools.scene.workspace import Workspace
from tools.text.descriptions import MUSICAL

MOST_TIMED = 40
# It takes a workspace, the name of an inspection, a track, arguments, and whether to listen afresh.
Inspector = Callable[[Workspace, str, str, dict[str, Any], bool], str]
# These names mean the same in every recording. Each is given with the keys of its target.
NAMES: Mapping[str, Mapping[str, str]] = {
    "all": {},
    "speech": {"each": "speech"},
    "pauses": {"each": "pause"},
    **{stem: {"sound": stem} for stem in ("vocals", "accompaniment")},
    **{f"{side} channel": {"channel": side} for side in ("left", "right")},
    **{portion: {"portion": portion} for portion in get_args(Portion)},
}


@dataclass(frozen=True)
class Observation:
    instructions: tuple[str, ...]  # one for each round so far; the last is the one to carry out
    before: Rendering
    tools: Mapping[str, Tool]
    context: Context = field(default_factory=Context)
    guidance: Guidance = field(default_factory=Guidance)
    inspections: Mapping[str, ToolSpec] = field(default_factory=dict)
    inspector: Inspector = lambda *_: ""
    heard: list[str] = field(default_factory=list)  # grows as the planner inspects
    heard_in_attempts: dict[str, list[str]] = field(default_factory=dict)  # by the hash of each attempt's audio

    def inspect(self, name: str, track: str | None, arguments: dict[str, Any], attempt: Rendering | None) -> None:
        """An input's name means the audio as it was given. An attempt is listened to afresh."""
        rendering, notes = attempt or self.before, self.heard
        workspace, subject = rendering.workspace, track or "the audio"
        if track in workspace.originals:
            workspace = Workspace(workspace.originals, workspace.originals, workspace.originals)
            subject = f"{track} as it was given"
        elif attempt:
            notes, subject = self.heard_in(attempt), track or "this attempt"
        answer = self.inspector(workspace, name, track or rendering.plan.output, arguments, notes is not self.heard)
        asked = f"{name} {json.dumps(arguments, ensure_ascii=False)}" if arguments else name
        notes.append(f"{asked} on {subject}: {answer}")

    def heard_in(self, attempt: Rendering) -> list[str]:
        return self.heard_in_attempts.setdefault(attempt.output.clip.sha256, [])

    @property
    def instruction(self) -> str:
        return self.instructions[-1]

    @property
    def round(self) -> int:
        return len(self.instructions)

    @property
    def inputs(self) -> list[str]:
        return list(self.before.workspace.originals)

    @property
    def step_ids(self) -> list[str]:
        return [step.id for step in self.before.plan.changes]

    @property
    def specs(self) -> dict[str, ToolSpec]:
        """Return the tools and directives, which are the same for every item so that the prompt stays cached."""
        return {**self.tools, **DIRECTIVES}

    @property
    def kinds(self) -> list[type[Outcome]]:
        """Return the kinds of outcome that make sense for this item and round."""
        kinds = [kind for kind in all_kinds().values() if self.step_ids or not issubclass(kind, FollowUp)]
        if len(self.inputs) == 1 and not self.guidance.full_manual:
            kinds = [kind for kind in kinds if not kind.for_inputs]
        return [kind for kind in kinds if not (kind.for_files and self.context.mono_export)]

    @property
    def choices(self) -> list[str]:
        return [name for name in self.specs if self.step_ids or name not in (UNDO, ADJUST)]

    @cached_property
    def names(self) -> list[str]:
        """Return the names of the parts that the scene lists."""
        own = [part.name for take in self._originals for part in self._listed(take)]
        sentences = [part.name for take in self._originals for part in self._sentences(take)]
        return list(dict.fromkeys([*own, *(name for name in sentences if f"{name} " in self.scene)]))

    @property
    def spoken(self) -> str:
        return " ".join(word.text for take in self._originals for each in self._sentences(take) for word in each.words)

    @property
    def plain_names(self) -> list[str]:
        """Return the other names that can stand as a target here."""
        is_stereo = any(take.clip.channels > 1 for take in (*self._originals, self.before.output))
        unusable = [] if is_stereo else ["left channel", "right channel"]
        unusable += [] if self.sections else ["vocals", "accompaniment"]
        inputs = self.inputs if len(self.inputs) > 1 else []
        return [*(name for name in NAMES if name not in unusable), *inputs, *self.step_ids]

    @property
    def sections(self) -> tuple[str, ...]:
        has_music = not self.lists_everything or any(map(MUSICAL.search, self.names))
        return get_args(Section) if has_music or self.guidance.full_manual else ()

    @property
    def may_have_words(self) -> bool:
        speaks = any(part.kind == "speaker" for take in self._originals for part in self._listed(take))
        return speaks or bool(self.sections or self.step_ids)

    @property
    def lists_everything(self) -> bool:
        return all(map(self.is_listed, self._originals))

    @property
    def may_inspect(self) -> bool:
        """A planner with the short manual is told of the inspections only where the scene leaves something out."""
        needs = self.guidance.full_manual or not self.lists_everything
        return bool(needs and self.inspections and self.guidance.inspections)

    def covered(self, names: Collection[str]) -> set[str]:
        """Return those parts with each speaker as their sentences, so that either way of naming them compares equal."""
        found = set(names)
        for take in self._originals:
            for sentence in self._sentences(take):
                speaker = self.context.scene(take.clip).parts.speaker_of(sentence.spans[0])
                if speaker and speaker.name in names:
                    found = found - {speaker.name} | {sentence.name}
        return found

    @cached_property
    def scene(self) -> str:
        """Describe each input's parts, under the names that they keep through all rounds."""
        lines = []
        for name, take in self.before.workspace.originals.items():
            lines.append(f"{name if len(self.inputs) > 1 else 'Recording'}, {take.clip.duration_s:.1f} s:")
            if self.is_listed(take):
                removed = [part.name for part in self._listed(take) if self._was_removed(take, part)]
                scene = self.context.scene(take.clip)
                lines += outline.lines(scene, self.instruction, self.guidance.scene_words, removed)
                lines += self._times(take) if self.guidance.full_manual else []
            else:
                lines.append("- its parts are not listed")
        return "\n".join(lines)

    def parts(self, tracks: Mapping[str, Take]) -> Parts:
        """Return where the listed parts are in each of those tracks, but for the sounds under speech."""
        found: Parts = {track: {} for track in tracks}
        for original in self.before.workspace.originals.values():
            for part in self._listed(original):
                if part.under == "speech":
                    continue
                anchors = [anchor for span in part.spans for anchor in timemap.anchors_of(original.pieces, span)]
                for track, take in tracks.items():
                    left = complement(timemap.spans_of(take.pieces, take.erased), take.clip.frames)
                    spans: list[Span] = intersection(timemap.spans_of(take.pieces, anchors), left)
                    if spans:
                        found[track][part.name] = [*found[track].get(part.name, []), *spans]
        return found

    def is_listed(self, take: Take) -> bool:
        return take.clip.duration_s <= self.guidance.scene_s

    @property
    def _originals(self) -> list[Take]:
        return list(self.before.workspace.originals.values())

    def _sentences(self, take: Take) -> list[Part]:
        return self.context.scene(take.clip).parts.sentences if self.is_listed(take) else []

    def _listed(self, take: Take) -> list[Part]:
        parts = self.context.scene(take.clip).parts
        return [*parts.speakers, *parts.sounds] if self.is_listed(take) else []

    def _times(self, take: Take) -> list[str]:
        parts = self._listed(take)
        times = [f"{part.name} {describe(part.spans, take.clip.rate_hz)}" for part in parts[:MOST_TIMED]]
        return [f"Times in it as it was given: {'; '.join(times)}"] if times else []

    def _was_removed(self, original: Take, part: Part) -> bool:
        fate = Fate(original, part.spans, self.before.output)
        return bool(self.step_ids) and len(self.inputs) == 1 and fate.lost_share > 0.9
