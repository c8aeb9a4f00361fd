"""The MCP server, through the official SDK's client."""

import asyncio
import json
import os
import sys
import threading
from unittest.mock import patch

import jsonschema
import pytest
from browsing import SPEECH, TALK, hear_tones, scripted_editor
from harness import save, without_backends
from mcp import Client, StdioServerParameters
from signals import db, noise

from agent.assistant.calls import Calls
from agent.assistant.folders import Folders
from agent.assistant.jobs import Jobs
from agent.assistant.server import server
from agent.models.servers import Servers
from agent.session import editor
from tools.audio import progress
from tools.media.reading import read
from tools.registry import offered


@pytest.fixture
def allowed(tmp_path):
    (tmp_path / "allowed").mkdir()
    return tmp_path / "allowed"


@pytest.fixture
def in_process(llm, tmp_path, allowed, monkeypatch):
    hear_tones(monkeypatch)
    with scripted_editor(llm, tmp_path) as own:
        calls = Calls(own, Folders([allowed]), SPEECH.adapters, tmp_path / "work")
        yield server(calls, Jobs(calls))


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


def test_an_assistant_edits_over_stdio(llm, tmp_path, allowed):
    clip = read(save(noise(4), allowed / "in.wav"))
    flags = [str(allowed), "--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--no-cache"]
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "agent.mcp", *flags, "--work-dir", str(tmp_path / "work")],
        env=dict(os.environ),
    )
    llm.plans({"tool": "volume", "change": "quieter", "db": 6})
    stages = []

    async def note(progress, total, message):
        stages.append(message.split(":")[0])

    async def job():
        async with Client(command) as client:
            assert set((await call(client, "tools"))["edits"]) == set(offered([]))
            described = await call(client, "tools", name="cut")
            jsonschema.validate(next(iter(described["examples"].values())), described["arguments"])
            assert (await call(client, "open", paths=["in.wav"]))["inputs"]["audio1"]["seconds"] == 4
            cut = await call(client, "apply", tool="cut", arguments='{"target": {"first_s": 1}}')
            assert cut["status"] == "verified" and {check["passed"] for check in cut["checks"]} == {True}
            told = await client.call_tool("tell", {"instruction": "Down 6 dB"}, progress_callback=note)
            assert told.structured_content["status"] == "verified"
            await call(client, "apply", tool="reverse")
            assert len((await call(client, "undo"))["so_far"]["steps"]) == 2
            assert (await call(client, "inspect", name="measure"))["answer"].startswith("3.00 s")
            await call(client, "export", path="new/out.flac")

    asyncio.run(job())
    output = read(allowed / "new/out.flac")
    assert output.duration_s == 3 and db(output.samples) - db(clip.samples) == pytest.approx(-6, abs=0.1)
    # On a busy machine, a note that the call is still running may come between the stages.
    assert [stage for stage in stages if stage != "tell is running"][:2] == ["understood", "planned"]


def test_the_scene_names_what_a_tool_then_removes(in_process, allowed):
    save(TALK, allowed / "talk.wav")

    async def job():
        async with Client(in_process) as client:
            await call(client, "open", paths=[str(allowed / "talk.wav")])
            assert "well um hello" in (await call(client, "scene"))["inputs"]["audio1"][0]
            ums = {"target": {"words": "um"}}
            assert (await call(client, "inspect", name="find", arguments=ums))["answer"].startswith("3 found")
            await call(client, "apply", tool="remove", arguments=ums)
            await call(client, "export", path="talk.srt", kind="subtitles")
            assert not (await call(client, "scene"))["not_in_the_result"]
            await call(client, "apply", tool="mute", arguments={"target": {}})
            assert (await call(client, "scene"))["not_in_the_result"]["audio1"]

    asyncio.run(job())
    assert "well hello" in (allowed / "talk.srt").read_text()


def test_it_stays_in_its_folders_and_overwrites_no_input(in_process, tmp_path, allowed):
    outside = save(noise(), tmp_path / "allowed-not.wav")
    kept = {save(noise(), allowed / name): (allowed / name).read_bytes() for name in ("first.wav", "in.wav")}
    (allowed / "link.wav").symlink_to(outside)
    (allowed / "up").symlink_to(tmp_path)
    (allowed / "same.wav").hardlink_to(allowed / "in.wav")
    (allowed / "list.ffconcat").write_text("ffconcat version 1.0\nfile link.wav\n")

    async def job():
        async with Client(in_process) as client:
            assert "Call open first" in await refusal(client, "undo")
            for path in (str(outside), "../allowed-not.wav", "link.wav"):
                assert "outside" in await refusal(client, "open", paths=[path])
            assert "cannot be read" in await refusal(client, "open", paths=["list.ffconcat"])
            for path in kept:
                await call(client, "open", paths=[path.name])
            await call(client, "apply", tool="reverse")
            for path in ("../out.wav", "up/out.wav", "link.wav"):
                assert "outside" in await refusal(client, "export", path=path, overwrite=True)
            for path in ("in.wav", "first.wav", "same.wav"):
                assert "is an input" in await refusal(client, "export", path=path, overwrite=True)
            await call(client, "export", path="out.wav")
            assert "exists" in await refusal(client, "export", path="out.wav")
            await call(client, "export", path="out.wav", overwrite=True)
            assert "db" in await refusal(client, "apply", tool="volume", arguments={"change": "louder", "db": 900})
            assert "it lasts" in await refusal(client, "apply", tool="cut", arguments={"target": {"start_s": 99}})
            assert "JSON" in await refusal(client, "apply", tool="cut", arguments="{first")
            assert "no tool" in await refusal(client, "sing")

    asyncio.run(job())
    assert all(path.read_bytes() == data for path, data in kept.items()) and not (tmp_path / "out.wav").exists()


def test_the_list_of_tools_is_small_and_its_schemas_are_flat(in_process):
    async def job():
        async with Client(in_process) as client:
            return (await client.list_tools()).tools

    tools = asyncio.run(job())
    assert sum(len(tool.model_dump_json(exclude_none=True)) for tool in tools) < 6000
    for own in (own for tool in tools for own in tool.input_schema["properties"].values()):
        assert own["type"] in ("string", "integer", "boolean") or own["items"] == {"type": "string"}
        assert own.keys() <= {"type", "description", "enum", "items"}


def test_a_slow_start_reports_progress_returns_in_time_and_can_be_cancelled(in_process, allowed, monkeypatch):
    save(noise(), allowed / "in.wav")
    may_start, start_all, news = threading.Event(), Servers.start_all, []
    monkeypatch.setattr(Servers, "start_all", lambda servers: may_start.wait(60) and start_all(servers))

    async def note(progress, total, message):
        news.append(message)

    async def job():
        async with Client(in_process) as client:
            await call(client, "open", paths=["in.wav"])
            await call(client, "apply", tool="reverse")
            with patch.multiple("agent.assistant.jobs", PATIENCE_S=0.3, PULSE_S=0):
                told = await client.call_tool("tell", {"instruction": "Sing"}, progress_callback=note)
            assert "tell is running" in news and await call(client, "tools")
            await call(client, "cancel", job=(number := told.structured_content["job"]))
            assert "cancelled" in await refusal(client, "wait", job=number)
            assert (await call(client, "undo"))["undone"] and (await call(client, "redo"))["redone"]
            may_start.set()
            failed = await call(client, "tell", instruction="Sing")
            assert failed["status"] == "failed" and "verified" not in json.dumps(failed)

    asyncio.run(job())


@pytest.mark.parametrize(
    ("tool", "arguments", "slow"),
    [
        ("open", {"paths": ["talk.wav"]}, (editor, "read_inputs")),
        ("scene", {}, (SPEECH, "transcribe")),
        ("inspect", {"name": "transcribe"}, (SPEECH, "transcribe")),
    ],
)
def test_a_call_that_only_reads_says_how_far_it_is_and_stops_when_the_client_does(
    in_process, allowed, monkeypatch, tool, arguments, slow
):
    save(TALK, allowed / "talk.wav")
    released, is_half_done = threading.Event(), asyncio.Event()

    def hang(*_, **__):
        with progress.stage("toiling", 3600):
            for part in progress.counted(range(2), 2):
                released.wait(60 * part)

    async def note(progress, total, message):
        if message == f"{tool} is running: toiling, 50%":
            is_half_done.set()

    async def job():
        async with Client(in_process) as client, asyncio.timeout(30):
            await call(client, "open", paths=["talk.wav"])
            await call(client, "apply", tool="reverse")
            monkeypatch.setattr(*slow, hang)
            monkeypatch.setattr("agent.assistant.jobs.PULSE_S", 0)
            slow_call = asyncio.create_task(client.call_tool(tool, arguments, progress_callback=note))
            await is_half_done.wait()
            slow_call.cancel()
            assert (await call(client, "undo"))["undone"]

    try:
        asyncio.run(job())
    finally:
        released.set()
