import os
import site
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from leaks import exposed
from signals import noise

from tools.backends import tokens, wire
from tools.backends.client import Backends
from tools.backends.models import Model, local_stamp, stored_identity
from tools.backends.reply_cache import ReplyCache
from tools.backends.service import healthy, request
from tools.backends.workers.launch import Binding, anchor_adapters, launch
from tools.errors import BackendError

GAIN = Binding(adapter="adapters:Gain", options={"factor": 0.5}, timeout_s=1)


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    with ExitStack() as stack:
        yield lambda *choices, notify=print: launch({"gain": list(choices)}, tmp_path, stack, notify)


def test_audio_travels_exactly_and_replies_are_traced_and_cached(start, tmp_path):
    clip, events = noise(rate=48000, channels=2), []
    backends = Backends(start(GAIN)[0], ReplyCache(tmp_path / "cache"), events.append)
    first, second = (backends.call("gain", "apply", clip=clip) for _ in range(2))
    assert np.array_equal(first["clips"][0].samples, clip.samples / 2)
    assert first["pid"] != os.getpid()
    assert [event.cached for event in events] == [False, True]
    assert events[0].original_seconds is None and 0 < events[1].original_seconds <= events[0].seconds
    assert events[1].request["arguments"] == {"clip": {"sha256": clip.sha256}}
    assert events[1].reply["clips"] == [{"sha256": second["clips"][0].sha256}]
    assert backends.workers["gain"].languages == ["en"]
    assert backends.workers["gain"].packages == {"numpy": np.__version__}


def test_a_worker_answers_only_with_its_token_which_no_other_user_can_read(start, tmp_path):
    secret_option = GAIN.model_copy(update={"options": {"factor": 0.918273645}})
    first, second = (start(secret_option)[0]["gain"] for _ in range(2))
    call = wire.encode({"method": "where", "seed": 0, "arguments": {}})
    for token, status in (("", 401), (second.token, 401), ("\xe9", 401), (first.token, 200)):
        assert request(first.port, "/call", call, token=token)[0] == status
        assert request(first.port, "/about", token=token)[0] == status
    assert not exposed(first.token, tmp_path) and not exposed("0.918273645", tmp_path)
    assert first.token not in first.model_dump_json() + repr(first)
    assert (tmp_path / "gain.log").stat().st_mode & 0o077 == 0


def test_a_token_is_known_only_while_its_server_is_up():
    with tokens.issued(1) as token:
        with tokens.issued(1) as joined:
            assert joined == token
        assert tokens.known(1) == token
    tokens.file(1).write_text(token)  # as a killed command leaves it
    assert tokens.known(1) == ""
    with tokens.issued(1) as later:
        assert tokens.known(1) == later != token


def test_other_weights_in_the_same_folder_do_not_get_the_old_ones_replies(start, tmp_path):
    (tmp_path / "model").mkdir()
    model, events, identities = Model(id=str(tmp_path / "model")), [], []
    assert stored_identity(model) is None
    worker = start(GAIN)[0]["gain"]
    for weights in ("first", None, "second"):
        if weights:
            (tmp_path / "model/weights").write_text(weights)
        identities.append(stored_identity(model))
        workers = {"gain": worker.model_copy(update={"local_weights": local_stamp(model)})}
        Backends(workers, ReplyCache(tmp_path / "cache"), events.append).call("gain", "where")
    assert [event.cached for event in events] == [False, True, False]
    assert identities[0] == identities[1] != identities[2]


def test_requests_are_seeded_and_served_one_at_a_time(start):
    backends = Backends(start(GAIN)[0])
    with ThreadPoolExecutor(4) as pool:
        draws = list(pool.map(lambda label: backends.call("gain", "draw", label=label), "abab"))
    assert draws[0] == draws[2] != draws[1] == draws[3]
    assert not any(overlapped for _, overlapped in draws)
    assert replace(backends, seed=1).call("gain", "draw", label="a") != draws[0]


@pytest.mark.parametrize(("how", "message"), [("raise", "ZeroDivisionError"), ("crash", "died"), ("hang", "hung")])
def test_a_worker_that_fails_costs_one_call(start, how, message):
    backends = Backends(start(GAIN)[0])
    with pytest.raises(BackendError, match=message):
        backends.call("gain", "misbehave", how=how)
    assert backends.call("gain", "apply", clip=noise())["clips"][0].frames == 32000


def test_an_adapter_loads_from_a_file_beside_its_config_and_may_say_that_it_is_unseeded(start, tmp_path):
    (folder := tmp_path / "my: adapters").mkdir()
    (folder / "answers.py").write_text("ANSWER = 42")
    (folder / "numpy.py").write_text(
        "import answers, numpy\nfrom tools.backends.worker import Backend\n"
        "class Own(Backend):\n    unseeded = True\n    def ask(self): return numpy.int64(answers.ANSWER)\n"
    )
    table = {"own": [{"adapter": "my: adapters/numpy.py:Own"}, {"adapter": "adapters:Gain"}, {}, 3], "bad": 3}
    anchor_adapters(table, tmp_path)
    own, shipped = (start(Binding(**each))[0] for each in table["own"][:2])
    assert Backends(own).call("gain", "ask") == 42
    assert own["gain"].model_dump()["unseeded"] and "unseeded" not in shipped["gain"].model_dump()
    assert "gone.py" in start(Binding(adapter=f"{tmp_path}/gone.py:Own"))[1]["gain"]


def test_the_second_choice_is_used_with_a_notice(start):
    notices = []
    workers, unavailable = start(Binding(adapter="adapters:Uninstalled"), GAIN, notify=notices.append)
    assert (workers["gain"].adapter, unavailable) == ("adapters:Gain", {})
    assert "not installed: a_package_that_is_not_there" in notices[0]


def test_a_worker_runs_in_an_environment_that_has_only_numpy_and_soxr(start, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    for pattern in ("numpy*", "soxr*"):
        for path in Path(site.getsitepackages()[0]).glob(pattern):
            (packages / path.name).symlink_to(path)
    workers, _ = start(GAIN.model_copy(update={"python": str(tmp_path / "env/bin/python")}))
    assert Backends(workers).call("gain", "where") == str(tmp_path / "env")


def test_a_worker_stops_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    with ExitStack() as stack:
        port = launch({"gain": [GAIN]}, tmp_path, stack, print)[0]["gain"].port
        assert healthy(port)
    assert not healthy(port)
