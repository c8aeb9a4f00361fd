"""Nothing reports home. Each test watches a fresh process, with an empty home folder and none of our switches."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import tiny_qwen
from harness import ROOT, command, save, without_backends
from signals import noise

from tools.backends import telemetry

COMMIT = "a" * 40
ADDRESS = re.compile(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"')


@pytest.fixture
def home(tmp_path, monkeypatch):
    # ONNX Runtime also keeps quiet where it takes itself to be in CI, which would hide a fault.
    for name in os.environ.keys() - {"PATH", "LD_LIBRARY_PATH", "TMPDIR", "AGENT_CACHE_DIR"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{ROOT / 'tests'}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def printed(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_warm_run_stores_no_device_id_and_connects_only_to_loopback(llm, home, tmp_path):
    (stored := tmp_path / f"hub/models--lab--probe/snapshots/{COMMIT}").mkdir(parents=True)
    (stored / "weights").touch()
    settings = f"""planner.guidance.heard_rubrics = false
[[captioner.models]]
id = "{tiny_qwen.write(tmp_path / "captioner")}"
[[backends.probe]]
adapter = "onnx_adapter:Probe"
models = [{{ id = "lab/probe", revision = "{COMMIT}", files = ["weights"] }}]
"""
    llm.plans({"tool": "reverse"})
    flags = "--config", without_backends(tmp_path, f"strict = true\n{settings}"), "--llm-base-url", llm.url
    run = command("--audio", save(noise(0.5), tmp_path / "a.wav"), "--instruction", "Flip it", *flags)
    watch = ["strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=connect,sendto,sendmsg,sendmmsg,bind"]
    done = subprocess.run([*watch, *run], cwd=tmp_path, capture_output=True, text=True)
    assert "verified" in done.stdout, done.stderr
    assert {"".join(found) for found in ADDRESS.findall((tmp_path / "calls").read_text())} - {"::1"} == {"127.0.0.1"}
    assert not list(home.rglob("*onnxruntime*"))


@pytest.mark.parametrize(
    "code",
    [
        "import tools.backends.adapters.silero, onnxruntime",
        "from tools.backends.workers.launch import Binding\n"
        "Binding(adapter='onnx_adapter:Probe', models=[{'id': './missing'}]).require_runnable()",
    ],
    ids=["a script", "a check before a download"],
)
def test_an_adapter_outside_a_worker_stores_no_device_id(home, code):
    assert printed(f"{code}\nimport sys; print('onnxruntime' in sys.modules)") == "True"
    assert not list(home.rglob("*onnxruntime*"))


def test_the_hubs_client_loads_with_its_telemetry_off_and_our_import_changes_nothing(home):
    code = f"""import os
from agent import Editor
from tools.backends import models
print(os.environ.keys() & {set(telemetry.SWITCHES)})
models.is_here(models.Model(id="lab/absent"))
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY)"""
    assert printed(code).split() == ["set()", "True"]
