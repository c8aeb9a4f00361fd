import importlib.util
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from batches import PATIENCE_S, Batch, family, forked, gone, planned, until
from harness import command, write_manifest

from agent.runs import meta


@pytest.fixture
def batch(llm, tmp_path):
    yield (batch := Batch(tmp_path, llm))
    batch.go.set()


def test_workers_keep_that_many_requests_at_the_planner(batch, llm, inside):
    together = threading.Barrier(4, timeout=PATIENCE_S)
    llm.otherwise = lambda request: (together.wait(), planned(request))[1]
    assert "4 verified" in inside(*batch.flags(range(4)), "--workers", 4).stdout
    assert (batch.out.item("i3") / "report.js").exists()


def test_shards_share_a_folder_but_never_an_item(batch, inside):
    flags = batch.flags(range(5), waits=[2])
    first = forked(batch.folder, [*flags, "--num-shards", "2", "--shard-id", "0"])
    assert batch.waiting.acquire(timeout=PATIENCE_S)
    assert "another run is writing to logs/test\n" in inside(*flags).stderr
    assert "another run is writing to logs/test/items/i4" in inside(*flags, "--num-shards", 3, "--shard-id", 1).stderr
    assert inside(*flags, "--num-shards", 2, "--shard-id", 1).returncode == 0
    assert batch.submitted() == ["i0", "i1", "i3"]
    batch.go.set()
    first.join(PATIENCE_S)
    assert (first.exitcode, batch.submitted()) == (0, ["i0", "i1", "i2", "i3", "i4"])
    assert batch.meta()["totals"]["items"] == 5
    assert inside(*flags, "--num-shards", 9, "--shard-id", 8).returncode == 0
    assert "goes from 0 to 1" in inside(*flags, "--num-shards", 2, "--shard-id", 2).stderr


def test_manifests_only_starts_nothing_keeps_the_record_and_names_what_is_missing(batch, llm, inside):
    flags = batch.flags(range(3))
    assert "not a run's folder" in inside(*flags, "--manifests-only").stderr
    inside(*flags, "--limit", 2, "--seed", 7)
    before, llm.outage = batch.meta(), 500
    (batch.out.root / "submission.jsonl").unlink()
    done = inside("--meta", flags[1], "--manifests-only")
    assert (done.returncode, done.stderr) == (1, "No result yet for i2\n")
    assert (batch.submitted(), batch.meta()) == (["i0", "i1"], before)


def test_items_are_chosen_by_complexity_or_from_a_file_of_ids(batch, inside):
    flags, record = batch.flags([]), {"audio": "a.wav", "instruction": "Soften it"}
    write_manifest(batch.folder, *(record | {"id": n, "complexity": ["multiple", "single"][n % 2]} for n in range(3)))
    inside(*flags, "--complexity", "single")
    assert batch.submitted() == ["1"]
    (batch.folder / "failed.txt").write_bytes("2 \r\n\r\n1\r\n".encode("utf-8-sig"))
    assert "2 verified" in inside(*flags, "--ids", "failed.txt").stdout
    assert batch.submitted() == ["1", "2"]


def test_the_record_keeps_an_earlier_model_while_an_item_was_made_with_it(batch, inside):
    def planners(*more):
        inside(*batch.flags(range(2)), *more)
        return {role: entry["id"] for role, entry in batch.meta()["models"].items()}

    assert planners("--llm-model", "old") == {"planner": "old"}
    assert planners("--llm-model", "new", "--id", "i0") == {"planner": "new", "planner-earlier-1": "old"}
    assert planners("--llm-model", "new") == {"planner": "new"}
    worker = {"adapter": "a:B", "models": []}
    assert meta.merged({"speaker": worker}, {"speaker": {"unavailable": "gated"}})["speaker-earlier-1"] == worker


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="the ray extra is not installed")
def test_ray_spreads_items_over_nodes_and_a_killed_worker_loses_none(batch, inside):
    flags = batch.flags(range(5), waits=[1, 2])
    batch.go.set()
    inside(*flags, "--output-dir", "alone")
    batch.go.clear()
    with tempfile.TemporaryDirectory() as short:  # Ray keeps sockets there
        env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}  # on loopback
        env |= {"RAY_TMPDIR": short, "HOME": short, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        piped = {"env": env, "text": True, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, Path(__file__).with_name("ray_cluster.py")], stdin=-1, **piped) as nodes:
            address = nodes.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            running = subprocess.Popen(command(*flags, "--ray-address", address), cwd=batch.folder, stderr=-1, **piped)
            try:
                for _ in range(2):  # a node takes one item at a time, so both must be at work
                    until(lambda: batch.waiting.acquire(blocking=False) or running.poll() is not None)
                assert running.poll() is None, running.stderr.read()
                hosts = [each for each in family(nodes.pid) if "".join(each.cmdline()).startswith("ray::_Host")]
                processes = [each for host in hosts for each in family(host.pid)]
                assert len(hosts) == 2
                hosts[0].kill()
                until(lambda: gone(hosts[:1]))
                batch.go.set()
                said, told = running.communicate(timeout=PATIENCE_S)
            finally:
                running.kill()
            assert (running.returncode, "5 verified" in said, "died" in told) == (0, True, True), told
            until(lambda: gone(processes))
    assert batch.audio() == {path.name: path.read_bytes() for path in (batch.folder / "alone/audio").iterdir()}
    assert json.loads((batch.folder / "alone/run_meta.json").read_text())["models"] == batch.meta()["models"]
