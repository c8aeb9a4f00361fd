"""Ways to run the agent: one item in this process, or the command in another."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import soundfile

from agent import config
from agent.models.clients import Models
from agent.models.startup import start_captioner, start_planner
from agent.runs import manifest
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.item import Job, process
from agent.session.session import Session
from agent.trace import reader
from tools.audio.clip import Clip
from tools.media.reading import read

ROOT = Path(__file__).parent.parent


def save(clip, path, subtype="PCM_16"):
    soundfile.write(path, clip.samples.T, clip.rate_hz, subtype)
    return path


@dataclass
class Edited:
    result: ItemResult
    output: Clip
    events: list
    plan: dict

    def of(self, kind):
        return [event for event in self.events if event.event == kind]


def run_item(llm, folder, clips, *instructions, workers=None, notify=print, **settings):
    clips = clips if isinstance(clips, list) else [clips]
    paths = [save(clip, folder / f"in{n}.wav") for n, clip in enumerate(clips)]
    settings["planner"] = settings.get("planner", {}) | {"base_url": llm.url}
    loaded, run = config.load("auto", settings)[0], RunFolder(folder / "run")
    with ExitStack() as stack:
        planner = start_planner(loaded, folder / "log", stack, notify)
        captioner = start_captioner(loaded, folder / "log", stack, notify) if loaded.captioner.base_url else None
        job = Job(loaded, run, Models(planner, workers or {}, captioner=captioner))
        result = process(manifest.checked("a", paths, list(instructions)), job)
    plan = json.loads((run.item("a") / "plan.json").read_text())
    return Edited(result, read(run.audio("a")), reader.read(run.item("a")), plan)


def edit(instructions, planner, renderer):
    """The outcome of these rounds, in memory."""
    session = Session(renderer.inputs, renderer.context, renderer.meter, lambda _: planner)
    for instruction in instructions:
        session.advance(instruction)
    return session.outcome


def write_manifest(folder, *records):
    (folder / "test.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder / "test.jsonl"


def without_backends(folder, extra=""):
    """A config that binds no audio model, with the guidance of a large planner."""
    text = f'extends = "base"\n{extra}\n[[planner.models]]\nid = "unused"\n'
    (folder / "plain.toml").write_text(text)
    return str(folder / "plain.toml")


def command(*arguments, python=sys.executable):
    return [str(python), "-m", "agent.run", *map(str, arguments)]


def agent(folder, *arguments, python=sys.executable, timeout=600):
    return subprocess.run(
        command(*arguments, python=python), cwd=folder, capture_output=True, text=True, timeout=timeout
    )
