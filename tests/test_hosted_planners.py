import json
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate
from types import SimpleNamespace

import hosts
import pytest
from harness import run_item, save, without_backends
from hosts import completion, hosted, refusal
from replies import expects
from signals import db, noise

from agent import config
from agent.models.startup import start_planner
from tools.backends.llm import chat
from tools.backends.llm.chat import Chat, Endpoint, Prompt, said, served_models
from tools.backends.llm.dialect import Dialect
from tools.errors import BackendError, InputError

QUIETER = [expects({"quieter": "all", "db": 6})]
APPROVAL = {"reason": "It is as asked.", "right": True}
NO_TEMPLATE = ("chat_template_kwargs",)
KEY = "sk-" + "".join(f"{n:x}" for n in range(300, 340))


@pytest.fixture(autouse=True)
def pauses_s(monkeypatch):
    monkeypatch.setattr(chat, "time", SimpleNamespace(monotonic=time.monotonic, sleep=(pauses_s := []).append))
    return pauses_s


def started(url, name="open", notify=print):
    loaded = config.load("auto", {"planner": {"base_url": url, "model_name": name}})[0]
    with ExitStack() as stack:
        return start_planner(loaded, None, stack, notify)


def answering(*answers):
    """Make a host that gives these answers in turn, and then keeps to the last."""
    host, left = hosts.Plain(), list(answers)
    host.post = host.get = lambda _: left.pop(0) if len(left) > 1 else left[0]
    return host


def ask(url, timeout_s=60, within_s=None):
    asked = Chat(Endpoint(url, "open", timeout_s=timeout_s), "planner")
    return asked.ask(Prompt([], [said("user", "x")]), None, seed=0, max_tokens=9, emit=print, timeout_s=within_s).text


@pytest.mark.parametrize(
    ("kind", "dialect"),
    [
        (hosts.Together, Dialect(context_tokens=131072)),
        (hosts.Groq, Dialect(refused=NO_TEMPLATE, always_thinks=True)),
        (hosts.Cerebras, Dialect("json_object", NO_TEMPLATE)),
        (hosts.DeepSeek, Dialect("json_object", thinking_off={"thinking": {"type": "disabled"}})),
        (hosts.Ollama, Dialect(thinking_off={"reasoning_effort": "none"}, context_tokens=32768)),
        (hosts.LmStudio, Dialect()),
        (hosts.OpenRouter, Dialect()),
    ],
)
def test_each_host_edits_an_item_with_no_flag_but_the_models_name(kind, dialect, tmp_path):
    host, clip = kind(), noise(0.5)
    host.replies += [*QUIETER, APPROVAL]
    with hosted(host) as url:
        assert started(url).endpoint.dialect == dialect
        edited = run_item(SimpleNamespace(url=url), tmp_path, clip, "Softer", planner={"model_name": "open"})
    assert (edited.result.status, edited.of("rejected"), host.replies) == ("verified", [], [])
    assert db(edited.output.samples) - db(clip.samples) == pytest.approx(-6, abs=0.1)


def test_a_reply_that_the_server_finds_invalid_goes_back_to_the_model(tmp_path):
    host = hosts.Groq()
    host.replies += ["Gladly!", *QUIETER, APPROVAL]
    with hosted(host) as url:
        edited = run_item(SimpleNamespace(url=url), tmp_path, noise(0.5), "Softer", planner={"model_name": "open"})
    assert (edited.result.status, len(edited.of("rejected")), host.replies) == ("verified", 1, [])
    assert any({"role": "assistant", "content": '"Gladly!"'} in each["messages"] for each in host.requests)


@pytest.mark.parametrize("has_parser", [True, False])
def test_thinking_ends_in_time_for_the_reply_on_a_server_that_can_end_it(has_parser, tmp_path):
    host, planner = hosts.Vllm(), {"model_name": "open", "guidance": {"thinking_tokens": 500}}
    host.has_parser, host.replies = has_parser, [*QUIETER, APPROVAL]
    with hosted(host) as url:
        edited = run_item(SimpleNamespace(url=url), tmp_path, noise(0.5), "Softer", planner=planner)
    assert (edited.result.status, edited.of("rejected"), host.replies) == ("verified", [], [])
    assert host.requests[-1].get("thinking_token_budget") == (500 if has_parser else None)


def test_what_the_server_accepts_is_in_the_runs_record(inside, tmp_path):
    host = hosts.Cerebras()
    host.replies += [*QUIETER, APPROVAL]
    flags = ["--audio", save(noise(0.5), tmp_path / "a.wav"), "--instruction", "Softer", "--output-dir", "run"]
    with hosted(host) as url:
        done = inside(*flags, "--config", without_backends(tmp_path), "--llm-base-url", url, "--llm-model", "open")
    assert (done.returncode, "refuses chat_template_kwargs" in done.stderr) == (0, True)
    recorded = json.loads((tmp_path / "run/run_meta.json").read_text())["models"]["planner"]["dialect"]
    assert (recorded["reply_format"], recorded["refused"]) == ("json_object", [*NO_TEMPLATE])


def test_a_revision_may_think_without_the_field_that_the_server_refuses():
    dialect = Dialect(refused=NO_TEMPLATE, thinking_off={"reasoning_effort": "none"})
    request = {"extra_body": Endpoint("", "").thinking_body}
    assert dialect.rewritten(request, thinking=True) == {"extra_body": {}}


def test_of_several_models_none_is_chosen_for_the_user():
    with hosted(host := hosts.Together()) as url, pytest.raises(BackendError, match=r"\(closed, open\).*--llm-model"):
        started(url, None)
    assert not host.requests


def test_a_name_that_the_server_does_not_know_is_shown_beside_its_list():
    with hosted(hosts.Ollama()) as url, pytest.raises(BackendError, match=r"(?s)not found.*lists closed:latest, open"):
        started(url, "opne")


def test_a_small_context_gets_the_short_prompts_and_a_tiny_one_stops_the_run():
    host, notices = hosts.Ollama(), []
    with hosted(host) as url:
        assert started(url).guidance.full_manual
        host.context_tokens = 8192
        assert not started(url, notify=notices.append).guidance.full_manual
        assert "short prompts" in notices[-1]
        host.context_tokens = 4096
        with pytest.raises(BackendError, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
            started(url)


def test_an_error_with_http_200_is_shown_and_not_retried_if_it_cannot_pass():
    host = answering((200, {"error": {"code": 402, "message": "Insufficient credits"}}))
    with hosted(host) as url, pytest.raises(BackendError, match="Insufficient credits"):
        ask(url)
    assert len(host.requests) == 1


def test_a_rate_limit_is_waited_out_for_more_than_a_minute(pauses_s):
    with hosted(answering(*[refusal("slow down", 429)] * 7, completion("at last"))) as url:
        assert ask(url) == "at last"
    assert pauses_s[:5] == sorted(pauses_s[:5]) and sum(pauses_s) > 120
    with hosted(host := answering(refusal("slow down", 429))) as url, pytest.raises(BackendError, match="429"):
        ask(url)
    assert len(host.requests) == 9


@pytest.mark.parametrize("as_date", [False, True])
def test_the_servers_advice_is_never_cut_short(pauses_s, as_date):
    advice = formatdate(time.time() + 100, usegmt=True) if as_date else "90"
    with hosted(answering((*refusal("slow down", 429), [("Retry-After", advice)]), completion("now"))) as url:
        assert ask(url) == "now"
    assert 90 <= pauses_s[0] <= 125


@pytest.mark.parametrize(("advice", "within_s"), [("86400", None), ("90", 60)])
def test_a_wait_that_is_too_long_is_not_begun(pauses_s, advice, within_s):
    host = answering((*refusal("quota", 429), [("Retry-After", advice)]))
    with hosted(host) as url, pytest.raises(BackendError, match="quota"):
        ask(url, within_s=within_s)
    assert not pauses_s


@pytest.mark.parametrize("status", [200, 500, None], ids=["body", "error", "headers"])
def test_a_server_that_trickles_is_given_up_on(status):
    over, host = threading.Event(), hosts.Plain()

    def trickle():
        yield b"" if status else b"HTTP/1.0 200 OK\r\nPadding: "
        for _ in range(3000):
            yield b"" if over.wait(0.02) else b" "

    host.post = host.get = lambda _: (status, trickle())
    with hosted(host) as url:
        with pytest.raises(BackendError, match="timed out"):
            ask(url, timeout_s=0.2)
        with pytest.raises(BackendError, match="timed out"):
            served_models(Endpoint(url, "", timeout_s=0.2))
        over.set()


@pytest.mark.parametrize("body", ["<html>", {}, {"choices": []}, {"choices": [{"message": {"content": 5}}]}, [1]])
def test_an_answer_of_another_shape_is_a_clear_error(body):
    with hosted(answering((200, body))) as url:
        assert served_models(Endpoint(url, "")) == []
        with pytest.raises(BackendError, match="not a chat completion"):
            ask(url)


def test_a_key_is_trimmed_and_a_broken_one_is_named(monkeypatch):
    with hosted(host := answering(completion("hello"))) as url:
        monkeypatch.setenv("AGENT_LLM_API_KEY", f" {KEY}\r\n")
        ask(url)
        assert host.keys == [f"Bearer {KEY}"]
        monkeypatch.setenv("AGENT_LLM_API_KEY", f"{KEY}\n{KEY}")
        with pytest.raises(InputError, match="AGENT_LLM_API_KEY holds a line break"):
            ask(url)


@pytest.mark.parametrize("status", [401, 200])
@pytest.mark.parametrize("echo", ["." * 300 + KEY, KEY[:40] + "...", KEY * 9, "." * 350 + KEY])
def test_no_telling_part_of_an_echoed_key_is_kept(monkeypatch, echo, status):
    monkeypatch.setenv("AGENT_LLM_API_KEY", f"{KEY}\n")
    with hosted(answering(refusal(echo, status))) as url:
        for request in (lambda: ask(url), lambda: served_models(Endpoint(url, ""))):
            with pytest.raises(BackendError, match=r"\*\*\*") as raised:
                request()
            assert not any(KEY[at : at + 6] in str(raised.value).removeprefix(url) for at in range(len(KEY) - 5))


@pytest.mark.parametrize(
    "wrapping",
    [
        "Here is the plan:\n```json\nREPLY\n```",
        "For {this}:\n```\nREPLY\n```\nIt sets {that}.",
        'Perhaps {"a": 1}?</think>Sure. REPLY Done.',
    ],
)
def test_a_valid_reply_counts_whatever_is_around_it(llm, tmp_path, wrapping):
    llm.replies += [wrapping.replace("REPLY", json.dumps(reply)) for reply in QUIETER]
    edited = run_item(llm, tmp_path, noise(0.5), "Softer")
    assert (edited.result.status, edited.of("rejected")) == ("verified", [])


@pytest.mark.parametrize("escaped", [True, False])
def test_half_a_surrogate_pair_is_sent_back(llm, tmp_path, escaped):
    llm.replies += [json.dumps(QUIETER[0] | {"meaning": "Softer \ud83d"}, ensure_ascii=escaped), *QUIETER]
    edited = run_item(llm, tmp_path, noise(0.5), "Softer")
    assert edited.result.status == "verified"
    assert "surrogate" in edited.of("rejected")[0].reason
