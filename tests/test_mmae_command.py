"""The one command from nothing to a score, with the records, the audio, the planner and the judge all on loopback."""

import hashlib
import json
import signal
import sys
from collections import Counter
from contextlib import contextmanager

import hosts
import pytest
from batches import planned
from conftest import serving
from harness import save, without_backends
from huggingface_hub import constants
from signals import tone
from test_scoring import QUIETER, TONE, listen, record

from agent import cli, mmae
from agent.challenge.scoring import benchmark
from agent.challenge.scoring.records import Record, Task
from tools.backends import cards, models, progress
from tools.backends.llm import servers


class Hub(hosts.Plain):
    def __init__(self, records, wav):
        self.records, self.wav, self.asked = records, wav, []

    def get(self, path):
        self.asked.append(path)
        if path == "/commits":
            return 200, [{"sha": "c0ffee"}]
        if path == "/c0ffee/MMAE-meta.json":
            return 200, self.records
        if path == "/api/datasets/BoJack/MMAE/commits/main":
            dates = {"2": "2027-02-01", "0": "2026-09-01", "1": "2026-06-01"}
            blank = {"authors": [], "title": "", "message": ""}
            return 200, [{"id": name * 40, "date": f"{day}T00:00:00.000Z", **blank} for name, day in dates.items()]
        assert path.startswith(f"/datasets/BoJack/MMAE/resolve/{'0' * 40}/wav/")
        headers = {"ETag": hashlib.sha256(self.wav).hexdigest(), "X-Repo-Commit": "0" * 40}
        return 200, (piece for piece in [self.wav]), [*headers.items(), ("Content-Length", len(self.wav))]


@pytest.fixture
def world(tmp_path, monkeypatch, capsys, llm):
    records = [record(f"i{n}", QUIETER, TONE, modality=["sound", "music"][n % 2]) for n in range(4)]
    for each in records:
        each["messages"][0]["content"][1]["audio_url"] = f"wav/{each['id']}/audio1.wav"
    hub = Hub(records, save(tone(seconds=0.5), tmp_path / "in.wav").read_bytes())

    def command(*flags):
        settings = [
            "--config",
            without_backends(tmp_path),
            "--llm-base-url",
            llm.url,
            "--data",
            "data",
            "--workers",
            "1",
        ]
        monkeypatch.setattr(sys, "argv", ["mmae", *settings, *flags])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            cli.finish(mmae._main)
        signal.signal(signal.SIGTERM, handler)
        return ended.value.code, *capsys.readouterr()

    with hosts.hosted(hub) as url, serving() as judge:
        root, llm.otherwise, judge.otherwise = url.removesuffix("/v1"), planned, listen
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(benchmark, "COMMITS_URL", f"{root}/commits")
        monkeypatch.setattr(benchmark, "FILES_URL", root)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", root)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, root)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", root)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("tools.backends.llm.chat.RETRIES", 0)
        yield command, hub, judge


def rows(printed):
    """Return each row of the table as its count of items and its three means."""
    lines = (line.partition("   ") for line in printed.splitlines() if line.endswith("]"))
    return {name: [float(word) for word in rest.split() if word[-1].isdigit()] for name, _, rest in lines}


def test_it_downloads_edits_and_scores_a_sample_and_then_does_only_what_is_missing(world, llm, tmp_path):
    command, hub, judge = world
    judge.replies += [*[listen] * 4, *[503] * 20]
    status, _, told = command("--sample", "2", "--judge-url", judge.url)
    assert (status, "no score" in told) == (2, True)
    assert len(list(tmp_path.glob("data/wav/*/audio1.wav"))) == 2

    judge.replies, llm.requests, hub.asked = [], [], []
    status, printed, _ = command("--sample", "2", "--judge-url", judge.url)
    assert (status, llm.requests, hub.asked) == (0, [], [])
    table = rows(printed)
    assert (table["overall"], table["overall, identity"]) == ([2, 100, 100, 100], [2, 0, 100, 0])
    assert (table["overall, less identity"], table["modality: music"]) == ([2, 100, 0, 100], [1, 100, 100, 100])
    assert table["complexity: single, identity"] == [2, 0, 100, 0]
    assert "IFR 44.1, CR 74.6, EMR 7.5" in printed
    assert (tmp_path / "logs/mmae/evaluation/overview.txt").read_text() in printed

    judge.requests = []
    assert rows(command("--all", "--judge-url", judge.url)[1])["overall"] == [4, 100, 100, 100]
    assert (len(llm.requests), len(judge.requests)) == (2, 2 * 2 * 2 * 3)


def test_it_starts_the_judge_on_the_cards_only_after_the_editing(world, llm, monkeypatch):
    (command, _, judge), steps = world, []

    @contextmanager
    def vllm(server, model, log, notify):
        steps.append(("start", len(llm.requests), server.env["CUDA_VISIBLE_DEVICES"], server.flags[-2:]))
        yield server.endpoint(judge.url, model.id)

    monkeypatch.setattr(cards, "recent_cards_gb", lambda: {"small": 24, "a": 45, "b": 45})
    monkeypatch.setattr(progress, "download_gb", lambda _: 0)
    monkeypatch.setattr(models, "fetch", lambda model: steps.append(("fetch", len(llm.requests))))
    monkeypatch.setattr(servers, "require_vllm", lambda _: None)
    monkeypatch.setattr(servers, "serving", vllm)
    assert rows(command("--sample", "1")[1])["overall"] == [1, 100, 100, 100]
    assert steps == [("fetch", 0), ("start", 1, "a,b", ["--tensor-parallel-size", "2"])]


def test_a_machine_that_cannot_judge_is_told_before_any_download(world, monkeypatch):
    command, hub, _ = world
    monkeypatch.setattr(cards, "recent_cards_gb", lambda: {"a": 24})
    status, _, told = command()
    assert (status, "has 24 GiB" in told, "--judge-url" in told, hub.asked) == (2, True, True, [])


def test_a_page_that_is_not_the_records_is_not_kept(world, tmp_path):
    command, hub, judge = world
    hub.records = "Please sign in"
    status, _, told = command("--judge-url", judge.url)
    assert (status, "could not be downloaded" in told, list((tmp_path / "data").iterdir())) == (2, True, [])


def test_a_record_cannot_have_a_file_written_outside_the_folder(world):
    command, hub, judge = world
    hub.records = json.loads(json.dumps(hub.records).replace("wav/", "../wav/"))
    status, _, told = command("--judge-url", judge.url)
    assert (status, "lies outside" in told, hub.asked) == (2, True, ["/commits", "/c0ffee/MMAE-meta.json"])


def test_a_sample_keeps_the_proportions_and_begins_with_any_smaller_one():
    sizes = {("single", "sound"): 500, ("single", "music"): 300, ("multi", "sound"): 150, ("multi", "music"): 50}
    tasks = [
        Task(Record(id=f"{labels}{n}", complexity=labels[0], modality=labels[1], rubrics=[]), ())
        for labels, size in sizes.items()
        for n in range(size)
    ]
    chosen = benchmark.sample(tasks, 100, 0)
    counts = Counter((task.record.complexity, task.record.modality) for task in chosen)
    assert counts == {labels: size // 10 for labels, size in sizes.items()}
    assert benchmark.sample(tasks[::-1], 20, 0) == chosen[:20] != benchmark.sample(tasks, 20, 1)
