import ast
import base64
import io
import json
import random
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from conftest import serving
from harness import ROOT, agent, save, without_backends
from signals import db, shared, tone

from agent import evaluate, serve
from agent.challenge.scoring import records, statistics
from agent.judging.multiple_choice import parsed
from tools.backends.llm import servers
from tools.errors import BackendError, InputError

QUIETER = {
    "category": "Instruction Following",
    "question": "How loud is <audio output[0s:0.1s]>?",
    "right_choice": "quieter than <audio input1>",
    "wrong_choices": ["louder", "as loud", "None of the above"],
}
TONE = {
    "category": "Consistency",
    "question": "What is <Audio Output>?",
    "right_choice": "a tone",
    "wrong_choices": ["noise", "None of the above"],
}


def listen(request):
    """Answers from the audio that it is sent."""
    *parts, question = request["messages"][1]["content"]
    heard = {label["text"]: soundfile.read(io.BytesIO(sent(part)))[0] for label, part in pairs(parts)}
    output = heard["<audio output>: "]
    if "How loud" in question["text"]:
        change = db(output) - db(heard["<audio input1>: "])
        answer = "as loud" if abs(change) < 1 else "quieter" if change < 0 else "louder"
    else:
        power = np.abs(np.fft.rfft(output)) ** 2
        answer = "a tone" if power.max() > 0.3 * power.sum() else "noise"
    return {"reason": f"I hear <i>{answer}</i>", "choice": re.search(rf"^(\w)\. {answer}", question["text"], re.M)[1]}


def pairs(parts):
    return zip(parts[::2], parts[1::2], strict=True)


def sent(part):
    return base64.b64decode(
        part["audio_url"]["url"].partition(",")[2] if "audio_url" in part else part["input_audio"]["data"]
    )


def record(item_id, *rubrics, operation="alteration", **labels):
    parts = [{"type": "text", "text": "Down 6 dB"}, {"type": "audio", "audio_url": "in.wav"}]
    return {
        "id": item_id,
        "complexity": "single",
        "modality": "sound",
        "operations": [{"granularity": "global", "operation": operation}],
        "messages": [{"role": "user", "content": parts}],
        "rubrics": list(rubrics),
    } | labels


class Bench:
    def __init__(self, folder, judge, monkeypatch):
        self.folder, self.judge, self.monkeypatch = folder, judge, monkeypatch
        save(tone(seconds=0.2, rate=48000), folder / "in.wav")
        self.meta(record("a", QUIETER, TONE))
        self.output("a", 0.1)

    def meta(self, *items):
        (self.folder / "meta.json").write_text(json.dumps(items, indent=1), "utf-8-sig", newline="\r\n")

    def output(self, item_id, peak, run="run"):
        (self.folder / run / "audio").mkdir(parents=True, exist_ok=True)
        return save(tone(seconds=0.2, peak=peak), self.folder / run / "audio" / f"{item_id}.wav")

    def command(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["evaluate", *arguments])
        assert evaluate._main() == 0

    def score(self, *flags, run="run", replies=(), then=listen):
        self.judge.replies, self.judge.requests = [*replies, *[then] * 200], []
        self.command(run, "--meta", "meta.json", "--judge-url", self.judge.url, *flags)
        baseline = flags[flags.index("--baseline") + 1] if "--baseline" in flags else ""
        return json.loads((self.folder / run / "evaluation" / baseline / "scores.json").read_text())


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tools.backends.llm.chat.RETRIES", 0)
    with serving() as judge:
        yield Bench(tmp_path, judge, monkeypatch)


def means(rates):
    return {metric: round(estimate["mean"], 1) for metric, estimate in rates["rates"].items()}


def test_the_judge_is_sent_whole_files_and_seeded_choices_and_never_the_instruction(bench):
    bench.meta(record("a", TONE | {"category": "Other"}, QUIETER, TONE))
    bench.score("--workers", "1")
    assert len(bench.judge.requests) == 6
    for attempt, request in enumerate(bench.judge.requests[:3], 1):
        assert (request["temperature"], request["max_tokens"], "response_format" in request) == (0.7, 4096, False)
        *parts, question = request["messages"][1]["content"]
        assert [(label["text"], sent(part)) for label, part in pairs(parts)] == [
            ("<audio input1>: ", (bench.folder / "in.wav").read_bytes()),
            ("<audio output>: ", (bench.folder / "run/audio/a.wav").read_bytes()),
        ]
        choices = [QUIETER["right_choice"], "louder", "as loud"]
        random.Random(f"a:R2:{attempt}").shuffle(choices)
        listed = "A. {}\nB. {}\nC. {}\nD. None of the above".format(*choices)
        assert question["text"].endswith(f"{QUIETER['question']}\n\nChoices:\n{listed}")
    assert len(bench.judge.requests[3]["messages"][1]["content"]) == 3
    assert "Down 6 dB" not in json.dumps(bench.judge.requests)


def test_rates_are_means_over_items_and_a_missing_output_scores_nothing(bench, capsys):
    bench.meta(
        record("a", QUIETER, TONE),
        record("loud", QUIETER, QUIETER, TONE, modality="music", complexity="multi-round"),
        record("plain", TONE, operation="addition"),
        record(7, QUIETER, TONE),
    )
    bench.output("loud", 0.4), bench.output("plain", 0.2)
    scores = bench.score()
    assert (scores["format"], means(scores["overall"])) == (1, {"IFR": 33.3, "CR": 75, "EMR": 50})
    assert means(scores["by"]["modality"]["music"]) == {"IFR": 0, "CR": 100, "EMR": 0}
    assert {name: each["items"] for name, each in scores["by"]["operation"].items()} == {
        "global addition": 1,
        "global alteration": 2,
    }
    assert (bench.folder / "run/evaluation/failed.txt").read_text() == "loud\n7\n"
    assert "1 of 4 items have no output" in capsys.readouterr().out
    assert bench.score() == scores
    assert means(bench.score("--skip-missing")["overall"]) == {"IFR": 50, "CR": 100, "EMR": 66.7}


@pytest.mark.parametrize(
    ("replies", "asked", "passed"),
    [
        ([listen, "C", listen], 3, True),
        (["C", listen, "C"], 3, False),
        (["Hm", {"choice": "D"}, {"choice": None}, "{"], 7, True),
        ([listen, listen, *["Hm"] * 8], 10, True),
        ([listen, *["Hm"] * 9], 10, False),
    ],
)
def test_two_of_three_valid_votes_pass_in_at_most_ten_attempts(bench, replies, asked, passed):
    bench.meta(record("a", TONE))
    (item,) = bench.score(replies=replies)["items"]
    assert (len(bench.judge.requests), item["rubrics"][0]["passed"]) == (asked, passed)


def test_a_fenced_reply_counts():
    assert parsed('Sure:\n```json\n{"reason": "a {dog}", "choice": " b"}\n```') == ("B", "a {dog}")


def test_rubrics_are_judged_at_the_same_time(bench):
    both = threading.Barrier(2, timeout=30)

    def together(request):
        both.wait()
        return listen(request)

    assert means(bench.score(then=together)["overall"])["EMR"] == 100


def test_an_outage_is_an_error_and_only_what_is_missing_or_changed_is_asked_again(bench, monkeypatch):
    monkeypatch.setenv("AGENT_JUDGE_API_KEY", "sesame")
    with pytest.raises(BackendError, match=r"no score \(item a, rubric 2.*Bearer \*\*\*"):
        bench.score("--workers", "1", replies=[listen] * 3, then=503)
    assert [path.name for path in (bench.folder / "run/evaluation").iterdir()] == ["votes.jsonl"]
    with (bench.folder / "run/evaluation/votes.jsonl").open("a") as file:
        file.write('{"format": 1, "id"')
    for asked in (3, 0):
        assert (means(bench.score()["overall"])["EMR"], len(bench.judge.requests)) == (100, asked)
    bench.output("a", 0.4)
    assert (means(bench.score()["overall"])["EMR"], len(bench.judge.requests)) == (0, 6)
    assert not any(b"sesame" in file.read_bytes() for file in bench.folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("status", [400, 413])
def test_a_file_that_is_too_large_is_sent_smaller_and_if_that_fails_costs_only_its_own_rubrics(bench, capsys, status):
    def limited(request):
        parts = request["messages"][1]["content"][1:-1:2]
        return status if max(len(sent(part)) for part in parts) > 17_000 else listen(request)

    bench.meta(record("a", QUIETER, TONE), record("long", *[TONE] * 40), record("z", TONE))
    bench.output("z", 0.1), save(tone(seconds=1), bench.folder / "run/audio/long.wav")
    assert means(bench.score(then=limited)["overall"]) == {"IFR": 100, "CR": 66.7, "EMR": 66.7}
    printed = capsys.readouterr().out
    assert "count as failed: 40, of long" in printed and "only as 16 kHz mono: 1." in printed
    assert (means(bench.score()["overall"])["EMR"], len(bench.judge.requests)) == (100, 40 * 3)


def test_a_server_that_refuses_everything_gives_no_score(bench):
    with pytest.raises(BackendError, match="refused every request"):
        bench.score(then=400)


def test_a_judge_that_never_chooses_gives_no_score(bench):
    with pytest.raises(BackendError, match="never replied with a choice"):
        bench.score(then="Hello there!")
    assert means(bench.score()["overall"])["EMR"] == 100


@pytest.mark.parametrize(
    ("name", "text"),
    [("p.toml", 'system = "S"\nuser = "U"'), ("p.py", 'raise SystemExit\nSYSTEM_PROMPT = "S"\nUSER_PREFIX = ("U" "")')],
)
def test_another_prompt_is_sent_and_its_votes_are_its_own(bench, name, text):
    bench.score()
    (bench.folder / name).write_text(text, "utf-8-sig", newline="\r\n")
    bench.score("--prompt", name)
    system, user = bench.judge.requests[0]["messages"]
    assert (system["content"], user["content"][-1]["text"][:12]) == ("S", "U\n\nQuestion:")


def test_baselines_and_runs_are_compared_item_by_item(bench, capsys):
    bench.meta(record("a", QUIETER, TONE), record("b", QUIETER, TONE))
    bench.output("b", 0.4), bench.output("a", 0.4, "old"), bench.output("b", 0.1, "old")
    assert means(bench.score("--baseline", "identity")["overall"]) == {"IFR": 0, "CR": 100, "EMR": 0}
    assert means(bench.score("--baseline", "noise")["overall"]) == {"IFR": 100, "CR": 0, "EMR": 0}
    assert soundfile.info(bench.folder / "run/evaluation/noise/audio/a.wav").duration == 0.2
    bench.score("--compare", "identity")
    compared = json.loads((bench.folder / "run/evaluation/comparison.json").read_text())
    assert (compared["format"], means(compared["difference"])) == (1, {"IFR": 50, "CR": 0, "EMR": 50})
    bench.score(run="old")
    bench.command("run", "--compare", "old")
    assert "fixed   a  +R1\nbroken  b  -R1\n1 fixed, 1 broken" in capsys.readouterr().out
    bench.output("a", 0.3, "old")
    with pytest.raises(InputError, match="changed since it was scored"):
        bench.command("run", "--compare", "old")


def test_the_interval_is_that_of_a_proportion():
    estimate = statistics.estimate([100] * 100 + [0] * 400, seed=0)
    half = 1.96 * 100 * (0.2 * 0.8 / 500) ** 0.5
    assert (estimate.low, estimate.mean, estimate.high) == pytest.approx((20 - half, 20, 20 + half), abs=0.4)


@pytest.mark.parametrize(
    ("items", "flags", "reason"),
    [
        ([{"id": "a", "audio": "in.wav", "instruction": "x"}], [], "item a cannot be scored: rubrics"),
        ([record("a", TONE | {"wrong_choices": []})], [], "wrong_choices"),
        ([record("a", TONE), record("a", TONE)], [], "already used"),
        ([record("../a", TONE)], [], "cannot be a file name"),
        ([], [], "no item with a rubric"),
        ([record("b", TONE)], [], "holds no output"),
        ([record("a", TONE)], ["--wav-root", "elsewhere"], "in.wav: no such file"),
        ([record("a", TONE)], ["--prompt", "meta.json"], "A prompt is TOML"),
        ([record("a", TONE)], ["--compare", "noise"], "score it first"),
        ([record("a", TONE)], ["--judge-url", "judge"], "an address such as"),
    ],
)
def test_bad_input_is_refused_before_anything_is_asked(bench, items, flags, reason):
    bench.meta(*items)
    with pytest.raises(InputError, match=reason):
        bench.score(*flags)
    assert not bench.judge.requests


def test_real_records_are_read():
    tasks = records.read(shared("mmae/records.json"))
    assert [len(task.inputs) for task in tasks] == [1] * 4
    assert all(task.record.numbered for task in tasks)


def test_the_agent_cannot_see_rubrics_or_labels(bench, llm):
    rubric = {"category": "Consistency", "question": "CANARY", "right_choice": "CANARY", "wrong_choices": ["CANARY?"]}
    labels = {"modality": "CANARY", "complexity": "CANARY", "granularity": ["CANARY"], "tags": [["CANARY"]]}
    bench.meta(record("b", rubric, operation="CANARY", **labels))
    llm.plans({"tool": "volume", "change": "quieter", "db": 6})
    flags = "--input", "meta.json", "--config", without_backends(bench.folder), "--llm-base-url", llm.url
    done, run = agent(bench.folder, *flags), bench.folder / "logs/meta"
    assert done.returncode == 0, done.stderr
    assert "Down 6 dB" in json.dumps(llm.requests)
    assert "CANARY" not in json.dumps(llm.requests) + done.stdout + done.stderr
    assert not any(b"CANARY" in file.read_bytes() for file in run.rglob("*") if file.is_file())

    bench.score(run="logs/meta", then="B")
    assert "Wanted: CANARY (0 of 3 votes)" in (run / "report.html").read_text()


def test_only_the_scoring_commands_and_the_report_import_scoring():
    importers = set()
    for path in (path for package in ("agent", "tools") for path in (ROOT / package).rglob("*.py")):
        text = path.read_text()
        for node in ast.walk(ast.parse(text if "scoring" in text else "")):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{each.name}" for each in node.names]
                if any("scoring" in name.split(".") for name in names):
                    importers.add(path.relative_to(ROOT).as_posix())
    outside = {name for name in importers if not name.startswith("agent/challenge/scoring/")}
    assert outside == {"agent/evaluate.py", "agent/mmae.py", "agent/report/page.py"}


def test_help_needs_no_heavy_import():
    command = [sys.executable, "-X", "importtime", "-m", "agent.evaluate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(numpy|pydantic|openai)$", done.stderr, re.M)


def test_serve_starts_the_judge_under_vllm(bench, monkeypatch, capsys):
    started = []

    @contextmanager
    def vllm(server, model, log, notify):
        started.extend(servers.vllm_command(server, model.id, bench.folder))
        yield server.endpoint(bench.judge.url, model.id)

    monkeypatch.setattr(servers, "serving", vllm)
    monkeypatch.setattr(serve, "_watch", sys.exit)
    monkeypatch.setattr(sys, "argv", ["serve", "--judge"])
    with pytest.raises(SystemExit):
        serve._main()
    assert "Qwen/Qwen3-Omni-30B-A3B-Instruct" in started
    assert capsys.readouterr().out == f"Ready: --judge-url {bench.judge.url}\n"
