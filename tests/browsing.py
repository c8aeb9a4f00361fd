"""A real browser, and an editor whose models are the fakes."""

import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace

import fakes
import pytest
from harness import without_backends

from agent import Editor
from agent.models.clients import Models
from agent.web.server import WebServer
from agent.web.studio import Studio

SPEECH = fakes.ToneSpeech("well", "um", "hello", "<b>there</b>")
TALK = SPEECH.say("well", "um", "hello", "um", "<b>there</b>", "um", "hello", 1)  # A word begins every 0.4 s.
FILLERS = {"tool": "remove", "target": {"words": "um"}}


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium is on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


def hear_tones(monkeypatch, **adapters):
    """Have every session hear the language of tones, and have any further backends."""
    plain = Models.context

    def context(models, config, seed, trace, for_submission):
        backends = replace(fakes.context(**SPEECH.adapters | adapters).backends, emit=trace.emit, keep=trace.keep)
        return replace(plain(models, config, seed, trace, for_submission), backends=backends)

    monkeypatch.setattr(Models, "context", context)


def scripted_editor(llm, folder, **planner):
    return Editor(without_backends(folder), {"planner": {"base_url": llm.url, **planner}, "cache": False})


@contextmanager
def served(llm, folder, *paths, item_id=None):
    """Yield the studio and its address. Uploads are limited to 1 MB."""
    with scripted_editor(llm, folder) as editor, Studio(editor, folder / "work") as studio:
        server = WebServer(studio, 0, 1)
        studio.begin(paths, item_id)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield studio, server.address
        finally:
            server.stop()
            thread.join()
