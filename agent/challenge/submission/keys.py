"""Check that no API key appears in a submitted file."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from agent import toml_file
from agent.challenge.submission.archive import Members, content
from agent.challenge.submission.findings import Findings

ALWAYS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "AGENT_JUDGE_API_KEY", "AEC_SECRET_KEY")
KEY_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSW(?:OR)?D|CREDENTIALS?)$", re.IGNORECASE)


def check(config: Mapping[str, Any], members: Members, findings: Findings) -> None:
    named = [*((name, None) for name in ALWAYS), *_named(config)]
    for name, source in members.items():
        if name.endswith(".toml"):
            with suppress(ValueError):
                named += _named(toml_file.parsed(content(source).decode("utf-8-sig")))
    keys = {(name, key.strip()) for name, written in named for key in (os.environ.get(name), written) if key}
    forms = sorted({(name, form) for name, key in keys if key not in ("", "***") for form in _forms(key)})
    for member, source in members.items() if forms else ():
        data = content(source)
        for name, form in forms:
            if form in data:
                findings.refuse(f"the value of {name} (unset it if it is only a placeholder) is in", member)


def _named(value: Any) -> Iterator[tuple[str, str | None]]:
    """Yield the variables that a config names as keys, each with the value that it spells out, if any."""
    if isinstance(value, Mapping):
        if isinstance(name := value.get("api_key_env"), str):
            yield name, None
        if isinstance(env := value.get("env"), Mapping):
            yield from ((name, str(key)) for name, key in env.items() if KEY_NAME.search(name))
        value = list(value.values())
    for each in value if isinstance(value, list) else []:
        yield from _named(each)


def _forms(key: str) -> set[bytes]:
    """Return the key as it appears in plain text, in JSON and in a URL."""
    return {os.fsencode(key), json.dumps(key)[1:-1].encode(), quote(os.fsencode(key), safe="").encode()}
