"""Send one HTTP request to a language model's server, within a time limit, and say plainly how it failed."""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from email.utils import parsedate_to_datetime
from itertools import groupby
from typing import Any

from tools.errors import BackendError, InputError

MOST_BYTES = 50_000_000
SHOWN_CHARACTERS = 400
TELLING_CHARACTERS = 8  # This much of a key is hidden even where a server quotes only a part of it.
NO_ANSWER, TIMED_OUT, UNREADABLE = -1, -2, -3  # These stand in for an HTTP status.


class RequestFailed(BackendError):
    def __init__(self, message: str, status: int = UNREADABLE, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after_s = status, retry_after_s

    @property
    def may_pass(self) -> bool:
        return self.status >= 500 or self.status in (NO_ANSWER, TIMED_OUT, 408, 409, 429)

    @property
    def is_refusal(self) -> bool:
        """Return whether the server objects to what this request holds, so that a different one might succeed."""
        return self.status in (400, 413, 422)


class InvalidReply(RequestFailed):
    """Groq checks a finished reply against the schema, and sends one that fails inside an error."""

    def __init__(self, message: str, text: str) -> None:
        super().__init__(message, 400)
        self.text = text


def api_key(variable: str) -> str:
    """Read a key from the environment. One that was pasted, or read from a file, often ends in a newline."""
    key = os.environ.get(variable, "").strip().removeprefix("\ufeff")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break, or another character that no API key has. Set it again")
    return key


def masked(text: str, key: str) -> str:
    """Hide the key, and only then shorten the text, since shortening could leave a part that no longer matches."""
    text, size = text[: SHOWN_CHARACTERS + 4 * len(key)], min(len(key), TELLING_CHARACTERS)
    starts = [at for at in range(len(text) - size + 1) if text[at : at + size] in key]
    hidden = {at + offset for at in starts for offset in range(size)}
    runs = groupby(enumerate(text), key=lambda each: each[0] in hidden)
    shown = "".join("***" if is_hidden else "".join(letter for _, letter in run) for is_hidden, run in runs)
    return storable(shown[:SHOWN_CHARACTERS])


def storable(text: str) -> str:
    """Write each half of a broken surrogate pair as an escape. JSON admits such a half, but UTF-8 does not."""
    return text.encode(errors="backslashreplace").decode()


def exchange(request: Callable[[], AbstractContextManager[Any]], timeout_s: float) -> Any:
    """Make a streamed request of the OpenAI client, and return the JSON that comes back.

    The client's own limit applies to each read, so a server that trickles bytes would never reach it. The request
    therefore runs in a thread, which is left behind when the time is up.
    """
    deadline, outcome = time.monotonic() + timeout_s, Future[bytes]()

    def receive() -> None:
        try:
            outcome.set_result(_received(request, deadline))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=receive, daemon=True).start()
    try:
        answer = json.loads(outcome.result(timeout_s))
    except TimeoutError:
        raise RequestFailed(f"the request timed out after {timeout_s:.3g} s", TIMED_OUT) from None
    except (ValueError, RecursionError):
        raise RequestFailed("the answer is not JSON. An API's address usually ends in /v1") from None
    _raise_reported_error(answer)
    return answer


def _received(request: Callable[[], AbstractContextManager[Any]], deadline: float) -> bytes:
    import openai

    data = bytearray()
    try:
        with request() as response:
            for chunk in response.iter_bytes():
                data += chunk
                if time.monotonic() > deadline or len(data) > MOST_BYTES:
                    break
    except openai.APIStatusError as error:
        if error.code == "json_validate_failed" and isinstance(error.body, dict):
            raise InvalidReply(str(error), storable(str(error.body.get("failed_generation") or ""))) from None
        raise RequestFailed(str(error), error.status_code, _retry_after_s(error.response.headers)) from None
    except openai.APITimeoutError:
        raise TimeoutError from None
    except Exception as error:  # While a body is read, the client lets the errors of its HTTP library through.
        if time.monotonic() < deadline:
            raise RequestFailed(f"Connection error: {error.__cause__ or error}", NO_ANSWER) from None
    if time.monotonic() >= deadline:
        raise TimeoutError
    if len(data) > MOST_BYTES:
        raise RequestFailed(f"the answer is longer than {MOST_BYTES / 1e6:g} MB")
    return bytes(data)


def _raise_reported_error(answer: Any) -> None:
    """Raise an error that came with HTTP 200. A router sends that status before its provider has answered."""
    choices = answer.get("choices") if isinstance(answer, dict) else None
    for part in [answer, *(choices if isinstance(choices, list) else [])]:
        if isinstance(part, dict) and (part.get("error") or part.get("finish_reason") == "error"):
            error = part.get("error") or "the provider failed while it wrote the reply"
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if code.isdecimal() and len(code) == 3 else 502
            raise RequestFailed(f"Error code: {status} - {error}", status)


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    """Read the Retry-After header, which holds either seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
