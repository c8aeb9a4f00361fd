"""Put one rubric to the judge and take its votes, following the MMAE protocol."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

from agent.challenge.scoring.judge_prompt import JudgePrompt
from agent.challenge.scoring.records import MmaeRubric
from agent.challenge.scoring.scores import Vote
from agent.judging.multiple_choice import TEMPERATURE, VOTES, lettered, parsed
from tools.backends.llm.chat import Chat, Endpoint, Prompt, public_url, served_models
from tools.backends.llm.transport import RequestFailed
from tools.captions import audio_part
from tools.errors import BackendError, InputError
from tools.media import reading
from tools.storage import derive_seed, digest

MAX_TOKENS, ATTEMPTS = 4096, 10
API_KEY_ENV = "AGENT_JUDGE_API_KEY"


@dataclass(frozen=True)
class JudgeQuestion:
    item_id: str
    number: int
    rubric: MmaeRubric
    files: Mapping[str, Path]  # the item's files by name: input1, input2, ..., output

    @property
    def heard(self) -> dict[str, Path]:
        """Return the files that the rubric names, inputs first."""
        text = " ".join([self.rubric.question, self.rubric.right_choice, *self.rubric.wrong_choices])
        named = set(re.findall(r"<audio\s+(output|input\d+)", text.lower()))
        return {name: self.files[name] for name in sorted(named & self.files.keys())}

    def seed(self, attempt: int) -> str:
        return f"{self.item_id}:R{self.number}:{attempt}"

    def choices(self, attempt: int) -> dict[str, str]:
        return lettered(self.rubric.right_choice, self.rubric.wrong_choices, self.seed(attempt))


@dataclass(frozen=True)
class Judge:
    chat: Chat
    wording: JudgePrompt
    seed: int = 0
    stopped: Event = field(default_factory=Event)

    @property
    def identity(self) -> dict[str, str | int]:
        """Return what identifies this judge. Votes are reused only while it stays the same."""
        return {"model": self.chat.endpoint.name, "prompt": digest(dict(self.wording)), "seed": self.seed}

    def votes(self, question: JudgeQuestion) -> list[Vote]:
        """Collect the valid votes. A request that fails raises, so an outage is never taken for a wrong answer."""
        try:
            return self._votes(question, reduced=False)
        except RequestFailed as error:
            if not error.is_refusal:
                raise
        # The server may limit a file's size. The judge hears 16 kHz mono, so sending only that loses it nothing.
        return self._votes(question, reduced=True)

    def _votes(self, question: JudgeQuestion, reduced: bool) -> list[Vote]:
        audio = [part for name, path in question.heard.items() for part in _labelled(name, path, reduced)]
        votes: list[Vote] = []
        for attempt in range(1, ATTEMPTS + 1):
            if self.stopped.is_set():
                raise BackendError("judging was stopped")
            choices = question.choices(attempt)
            listed = "\n".join(f"{letter}. {choice}" for letter, choice in choices.items())
            text = f"{self.wording.user}\n\nQuestion:\n{question.rubric.question}\n\nChoices:\n{listed}"
            user = {"role": "user", "content": [*audio, {"type": "text", "text": text}]}
            prompt = Prompt([{"role": "system", "content": self.wording.system}], [user])
            seed = derive_seed(self.seed, question.seed(attempt))
            reply = self.chat.ask(
                prompt, None, seed=seed, max_tokens=MAX_TOKENS, temperature=TEMPERATURE, emit=lambda _: None
            )
            letter, reason = parsed(reply.text)
            if letter in choices:
                right = choices[letter] == question.rubric.right_choice
                votes.append(Vote(attempt=attempt, choice=choices[letter], right=right, reason=reason, reduced=reduced))
            if len(votes) == VOTES:
                break
        return votes


def connect(url: str, model: str | None, wording: JudgePrompt, seed: int) -> Judge:
    if not re.match(r"https?://[^/\[\]]|https?://\[[\da-f:]+\]", url):
        raise InputError("--judge-url must be an address such as http://127.0.0.1:8002/v1")
    url = url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/v1"
    names = served_models(Endpoint(url, "", api_key_env=API_KEY_ENV))
    if not model and len(names) != 1:
        raise InputError(f"{public_url(url)} lists {len(names)} models: name the judge with --judge-model")
    return Judge(Chat(Endpoint(url, model or names[0], api_key_env=API_KEY_ENV), "judge"), wording, seed)


def _labelled(name: str, path: Path, reduced: bool) -> list[dict[str, object]]:
    label: dict[str, object] = {"type": "text", "text": f"<audio {name}>: "}
    if reduced:
        with suppress(InputError):  # A file that we cannot read is sent as it is, for the server to refuse again.
            return [label, audio_part(reading.read(path))]
    kind = {".mp3": "mpeg", ".flac": "flac", ".ogg": "ogg"}.get(path.suffix.lower(), "wav")
    url = f"data:audio/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    return [label, {"type": "audio_url", "audio_url": {"url": url}}]
