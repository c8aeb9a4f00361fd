import json
import subprocess
import sys

import pytest
from harness import ROOT, without_backends

LINES = [
    {"rounds": ["Flip it"], "kinds": ["effect (reverb/EQ/lo-fi)"]},
    {"rounds": ["Hurry it up"], "kinds": ["speed of clip"]},
    {"rounds": ["Have it in Welsh", "Take that back"], "kinds": ["undo"], "complexity": "multi-round"},
]


@pytest.fixture
def bench(llm, tmp_path):
    def bench(lines, *flags):
        (tmp_path / "lines.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        command = [sys.executable, ROOT / "scripts/bench_planner.py", "lines.jsonl", *flags]
        command += ["--config", without_backends(tmp_path), "--llm-base-url", llm.url]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return bench


def test_the_last_line_is_the_percentage_and_the_planner_sees_every_tool_and_no_label(bench, llm):
    llm.plans({"tool": "reverse"})
    llm.plans({"tool": "pitch", "change": "higher"})
    llm.plans({"tool": "translate", "language": "Welsh"})
    llm.plans({"tool": "undo", "steps": ["s1"]})
    done = bench(LINES)
    assert done.returncode == 0, done.stderr
    miss, _, *totals = done.stdout.splitlines()
    assert json.loads(miss)["chosen"] == [["pitch"]]
    assert totals == ["multi-round: 1 of 1", "single: 1 of 2", "66.7%"]
    assert "restyle" in json.dumps(llm.requests[1]["response_format"])  # though no backend is bound
    assert "speed of clip" not in json.dumps(llm.requests)


def test_a_half_is_every_other_line(bench, llm):
    llm.plans({"tool": "speed", "change": "faster"})
    done = bench(LINES, "--half", "held-out")
    assert done.stdout.splitlines()[-2:] == ["single: 1 of 1", "100.0%"], done.stderr


@pytest.mark.parametrize(
    ("line", "reason"),
    [({"kinds": ["fade"]}, "line 2: rounds"), ({"rounds": ["Go"], "kinds": ["magic"]}, "has no kind magic")],
)
def test_a_bad_file_is_refused_before_the_planner_is_asked(bench, llm, line, reason):
    done = bench([LINES[0], line])
    assert (done.returncode, done.stdout, llm.requests) == (2, "", [])
    assert done.stderr.startswith("error: lines.jsonl, line 2")
    assert reason in done.stderr
