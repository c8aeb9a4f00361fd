"""One bad item costs one item, and nothing secret or damaged is kept."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime

import pytest
from batches import until
from harness import command, save, without_backends, write_manifest
from signals import noise

from agent import Editor, config, replay
from agent.budget import Meter
from agent.plan import plan_file
from agent.runs import manifest, meta
from agent.runs.folder import RunFolder
from agent.trace.writer import Trace
from tools.backends import wire
from tools.backends.reply_cache import ReplyCache
from tools.errors import InputError
from tools.media import writing


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "plan.json").write_text('{"steps": [{"id": "s1", "tool": "reverse"}]}')
    save(noise(0.3), tmp_path / "a.wav")
    return ["--plan", "plan.json", "--config", without_backends(tmp_path), "--output-dir", "run"]


def test_no_name_ends_a_batch_and_any_file_that_exists_is_edited_even_under_an_ascii_locale(tmp_path, flags):
    (tmp_path / "loop.wav").symlink_to("loop.wav")
    os.mkfifo(tmp_path / "pipe.wav")
    good = {"raw": "a.raw", "latin": "caf\udce9.w\udce4v", "访谈": "访谈.wav", "long": "a." + "x" * 250, "mac": "é.wav"}
    for name in good.values():
        shutil.copy(tmp_path / "a.wav", tmp_path / name.replace("é", "e\u0301"))
    bad = {"loop": "loop.wav", "under": "loop.wav/a", "half": "\ud800.wav", "nul": "a\0", "pipe": "pipe.wav"}
    bad["huge"] = "x" * 5_000_000
    path = write_manifest(tmp_path, *({"id": key, "audio": name} for key, name in (bad | good).items()))
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(command("--input", path, *flags), cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr[-2000:]
    run = RunFolder(tmp_path / "run")
    assert {run.result(key).status for key in good} == {"verified"}
    assert all(run.result(key).notes[0].endswith("no such file") for key in bad)
    assert max(each.stat().st_size for each in run.root.rglob("*")) < 100_000
    assert replay.main([str(run.root), "--workers", "1"]) == 0


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".ogg"])
def test_one_file_with_a_latin_1_name_is_written_beside_itself(tmp_path, flags, inside, suffix):
    shutil.copy(tmp_path / "a.wav", source := tmp_path / f"caf\udce9{suffix}")
    done = inside("--audio", source, *flags[:-2])
    assert done.returncode == 0 and source.with_stem("caf\udce9.edited").exists(), done.stderr


def test_a_refused_instruction_is_not_copied_whole_into_the_run(tmp_path, flags, inside):
    records = [{"id": "a", "audio": "a.wav", "instruction": ["x" * 5_000_000] + ["y" * 1000] * 5000}]
    inside("--input", write_manifest(tmp_path, *records, {"id": "b", "audio": "a.wav"}), *flags)
    assert RunFolder(tmp_path / "run").result("a").status == "failed"
    assert max(each.stat().st_size for each in (tmp_path / "run").rglob("*")) < 100_000


@pytest.mark.parametrize("indents", [("  ",) * 4, ("\t",) * 4, ("", "", "  ", "    "), ("    ", "  ", "", " ")])
@pytest.mark.parametrize("bad", [b'{"id": "b", "audio": ', b'{"id": "b', b"oops", b'{"id": "b", "audio": "\xe9"}'])
def test_an_invalid_line_costs_only_itself_however_the_lines_are_indented(tmp_path, indents, bad):
    lines = [b'{"id": "%d", "audio": "a.wav"}' % number for number in range(3)]
    lines.insert(1, bad)
    (tmp_path / "m").write_bytes(
        b"\n".join(indent.encode() + line for indent, line in zip(indents, lines, strict=True))
    )
    items, (fault,) = manifest.read(tmp_path / "m")
    assert [item.id for item in items] == ["0", "1", "2"] and "line 2: " in fault


def test_an_invalid_record_of_several_lines_says_which_are_lost(tmp_path):
    records = [json.dumps({"id": name, "messages": [{"id": "inner"}]}, indent=2) for name in "ab"]
    (tmp_path / "m").write_text(records[0].replace(",", "", 1) + "\n" + records[1])
    items, (fault,) = manifest.read(tmp_path / "m")
    assert [item.id for item in items] == ["b"] and "up to 8 are left out" in fault


@pytest.mark.parametrize(
    "reply", [b'{"text": "a long reply"}', wire.encode({"audio": noise(0.1)})], ids=["chat", "audio"]
)
def test_any_damaged_cache_entry_is_a_miss_and_is_mended(tmp_path, reply):
    cache, entry = ReplyCache(tmp_path), tmp_path / "ke/key"
    assert [cache.get_or_ask("key", lambda: reply) for _ in "12"] == [(reply, False), (reply, True)]
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-1], whole[:5], whole[:-4] + b"X" + whole[-3:], bytes(len(whole)), reply[:-9], b"{}"):
        entry.write_bytes(damaged)
        assert [cache.get_or_ask("key", lambda: reply) for _ in "12"] == [(reply, False), (reply, True)]
    entry.unlink()
    entry.mkdir()
    assert cache.get_or_ask("key", lambda: reply) == (reply, False)


@pytest.mark.parametrize("depth", [70, 190, 200, 2000])
def test_a_target_that_is_nested_too_deeply_is_refused(tmp_path, flags, depth):
    target = {"first_s": 0.1}
    for _ in range(depth):
        target = {"during": target}
    text = '{"during":' * depth + "{}" + "}" * depth
    (tmp_path / "plan.json").write_text('{"steps": [{"id": "s1", "tool": "mute", "args": {"target": ' + text + "}}]}")
    with pytest.raises(InputError, match="limit"):
        plan_file.read(tmp_path / "plan.json")
    with Editor(flags[3]) as editor, pytest.raises(InputError, match="limit of 64"):
        editor.open(tmp_path / "a.wav").apply("mute", target=target)


def test_long_audio_is_left_out_of_a_run_rather_than_use_up_its_storage(tmp_path):
    with Trace(tmp_path, Meter(config.Budgets(storage_mb=2))) as trace:
        for seed in range(3):
            trace.keep(noise(301, 1000, seed=seed))
    assert len(list(tmp_path.glob("*.wav"))) == 1


def test_a_full_disk_is_named_in_every_format_and_leaves_no_file(tmp_path):
    (tmp_path / "disk").mkdir()
    mounted, mount = ["unshare", "-rm", "sh", "-c"], "mount -t tmpfs -o size=8k tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*mounted, mount], cwd=tmp_path).returncode:
        pytest.skip("a small disk cannot be mounted here")
    save(noise(3, 44100), tmp_path / "a.wav")
    (tmp_path / "write.py").write_text(
        "from pathlib import Path\nfrom tools.media import reading, writing\nfor suffix in writing.SUFFIXES:\n"
        "    try: writing.write_like(reading.read(Path('a.wav')), Path('disk/b' + suffix), Path('a.wav'))\n"
        "    except OSError as error: print(error.strerror, list(Path('disk').iterdir()))\n"
    )
    script = f"{mount}; {shlex.quote(command()[0])} write.py"
    done = subprocess.run([*mounted, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("No space left on device []\n" * len(writing.SUFFIXES), "")


def started(tmp_path, flags, **options):
    return subprocess.Popen(command("--audio", "a.wav", *flags), cwd=tmp_path, start_new_session=True, **options)


def test_a_killed_run_leaves_nothing_in_the_temporary_folder(tmp_path, tmp_path_factory, flags, llm):
    scratch, killed = tmp_path_factory.mktemp("t"), threading.Event()
    llm.replies = [lambda _: killed.wait() and 400]  # The run stands still while it waits for this.
    flags = [*flags[2:], "--instruction", "Flip it", "--llm-base-url", llm.url]
    process = started(tmp_path, flags, env=os.environ | {"TMPDIR": str(scratch)})
    until(lambda: llm.requests)
    assert any(scratch.glob("pymp-*"))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    killed.set()
    until(lambda: not any(scratch.iterdir()))


@pytest.mark.parametrize("module", ["argparse", "numpy"])
def test_ctrl_c_during_the_imports_gives_no_traceback(tmp_path, flags, module):
    env = os.environ | {"PYTHONVERBOSE": "1"}
    with started(tmp_path, flags, env=env, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if f"/{module}" in line and "code object from" in line)
        time.sleep(0.002)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_no_secret_of_a_config_is_recorded(tmp_path):
    names = ["A_SECRET", "A_PASSWORD", "a_token", "ApiKey", "DB_PASSWD", "SMTP_PASS", "gh_pat", "MY_CREDENTIALS"]
    env = dict.fromkeys(names, "hunter2") | {"HTTPS_PROXY": "http://me:hunter2@proxy:1", "CUDA_VISIBLE_DEVICES": "3"}
    options = {"api_key": "hunter2", "url": "http://host/?token=hunter2&a=1", "tokenizer": "plain", "max_tokens": 5}
    served = ["--api-key", "hunter2", "hunter2", "--hf-token=hunter2", "--tokenizer", "plain", "--max-tokens", "5"]
    server = {"env": env, "flags": served, "extra_body": {"headers": {"Authorization": "Bearer hunter2"}}}
    backends = {"transcriber": [{"adapter": "a:B", "env": env, "options": options}]}
    loaded = config.load(without_backends(tmp_path), {"planner": server, "captioner": server, "backends": backends})[0]
    meta.write(
        RunFolder(tmp_path), loaded, {"transcriber": {"adapter": "a:B", "options": options}}, [], datetime.now(UTC)
    )
    text = (tmp_path / "run_meta.json").read_text()
    planner, binding = json.loads(text)["config"]["planner"], json.loads(text)["config"]["backends"]["transcriber"][0]
    assert "hunter2" not in text
    assert (planner["env"]["CUDA_VISIBLE_DEVICES"], planner["api_key_env"]) == ("3", "AGENT_LLM_API_KEY")
    assert planner["flags"][4:] == served[4:]
    assert binding["options"] == options | {"api_key": "***", "url": "http://host/?token=***&a=1"}
