"""What the editor's server refuses, and the command that starts it."""

import http.client
import io
import json
import signal
import subprocess
import sys
import time
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
import soundfile
from browsing import scripted_editor, served
from conftest import serving
from harness import save, without_backends
from signals import noise

from agent import AgentError
from agent.web.studio import Studio

CLIP = noise(5, 22050, 2)


def ask(address, path, body=None, **headers):
    """A path without a leading slash follows the token. Nothing in it is normalised."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=20)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", path if path[:1] == "/" else parts.path + path, body, headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def settled(address):
    while json.loads(ask(address, "progress").body)["job"]:
        time.sleep(0.01)
    return json.loads(ask(address, "view").body)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def address(folder):
    with serving() as llm, served(llm, folder, save(CLIP, folder / "in.wav")) as (_, address):
        yield address


def test_only_its_own_host_origin_and_token_are_answered(address):
    own = urlsplit(address).netloc
    assert own.startswith("127.0.0.1:")
    page = ask(address, "", Origin=f"http://{own}")
    assert page.status == 200 and "default-src 'self'" in page.getheader("Content-Security-Policy")
    for path in ("/", "/view", "/wrong/view", "/%C3%A9/view", urlsplit(address).path[:-2] + "/view"):
        assert ask(address, path).status == 403
    for host in ("example.org", "127.0.0.1.example.org"):
        assert ask(address, "view", Host=host).status == 403
    for origin in ("http://example.org", "null", "http://127.0.0.1:1"):
        assert ask(address, "act", '{"do": "close"}', Origin=origin).status == 403
    assert settled(address)["work"]


def test_no_path_or_name_reaches_another_file(address, folder):
    outside = str(folder / "in.wav")
    paths = ["../routes.py", "%2e%2e/routes.py", "stored/..%2F..%2Fin.wav", f"stored/{quote(outside, '')}"]
    for path in [*paths, "stored/trace.jsonl", "download/1", "audio/0", "peaks/audio1/2", "video"]:
        assert ask(address, path).status == 404, path
    assert ask(address, "act", '{"do": "export", "kind": "plan", "suffix": "/../x.json"}').status == 400
    ask(address, "act", '{"do": "delete", "work": ".."}')
    assert settled(address)["error"] == "there is no such saved work"
    sent = ask(address, f"upload?name={quote(str(folder / 'planted.wav'), '')}", (folder / "in.wav").read_bytes())
    ask(address, "act", json.dumps({"do": "open", "uploads": [int(sent.body)]}))
    assert settled(address)["work"]["title"].endswith("planted.wav") and not (folder / "planted.wav").exists()


def test_a_large_upload_and_a_malformed_action_are_refused(address):
    assert ask(address, "upload?name=a.wav", b"", Content_Length="1000001").status == 413
    assert ask(address, "upload?name=a.wav", iter([bytes(1_000_001)])).status == 413  # of no stated length
    for body in ("", "[]", '{"do": "amount", "step": "s1", "name": "db", "value": NaN}'):
        assert ask(address, "act", body).status == 400
    stale = {"do": "apply", "tool": "cut", "selection": {"audio": "0", "start_s": 0, "end_s": 1}}
    ask(address, "act", json.dumps(stale))
    assert "has changed since" in settled(address)["error"]


def test_any_range_of_the_audio_is_that_part_of_one_wav(address, folder):
    path = f"audio/{settled(address)['work']['after']['hash']}"
    whole = ask(address, path).body
    assert np.array_equal(soundfile.read(io.BytesIO(whole))[0], soundfile.read(folder / "in.wav")[0])
    for start, end in ((0, 9), (41, 50), (1001, 300_002), (len(whole) - 3, len(whole) + 9)):
        part = ask(address, path, Range=f"bytes={start}-{end}")
        assert (part.status, part.body) == (206, whole[start : end + 1])
    assert ask(address, path, Range=f"bytes={len(whole)}-").status == 416


def test_two_editors_do_not_share_one_piece_of_work(llm, tmp_path):
    path = save(CLIP, tmp_path / "in.wav")
    with scripted_editor(llm, tmp_path) as editor, Studio(editor, tmp_path) as one, Studio(editor, tmp_path) as other:
        one.begin([path])
        with pytest.raises(AgentError, match="open in an editor already"):
            other.begin([path])


def test_the_command_prints_its_address_and_stops_cleanly(tmp_path):
    flags = ["--no-browser", "--work-dir", tmp_path / "work", "--config", without_backends(tmp_path)]
    command = [sys.executable, "-m", "agent.edit", save(CLIP, tmp_path / "in.wav"), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert settled(process.stdout.readline().split()[-1])["work"]["title"] == "in.wav"
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=20)[1] and process.returncode == 130
