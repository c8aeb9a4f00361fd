"""Mask the secrets in a config, before it is recorded with a run."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "***"
_SECRET = r"key|token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|signature"
_SHORT = r"pass|pwd|pw|pat|auth|jwt|dsn|sig|creds"
# Any variable that mentions a secret is masked. Of other settings only those that end so are, unlike `api_key_env`.
_VARIABLE = re.compile(rf"{_SECRET}|(?<![a-z])(?:{_SHORT})(?![a-z])", re.IGNORECASE)
_SETTING = re.compile(rf"(?:{_SECRET}|(?<![a-z])(?:{_SHORT}))\Z", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)(=|"\s*:\s*"|:\s*)((?:(?:Bearer|Basic) )?[^\s&;,"/][^\s&;,"]*)""")


def is_secret(variable: str, value: str) -> bool:
    return bool(_VARIABLE.search(variable)) or _masked_text(value) != value


def masked(value: Any, name: str = "") -> Any:
    """Return JSON values with a mask for each secret: by its name, after its flag, or inside an address."""
    if isinstance(value, Mapping):
        if name == "env":  # A variable is masked whole, so that a replay knows to take it from the environment.
            return {key: MASK if is_secret(key, str(each)) else each for key, each in value.items()}
        return {key: masked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        items, flag = [], name
        for each in value:
            is_flag = isinstance(each, str) and each.startswith("--")
            flag = each if is_flag else flag
            items.append(masked(each, "" if is_flag else flag))
        return items
    if isinstance(value, str):
        return MASK if _SETTING.search(name) else _masked_text(value)
    return value


def _masked_text(text: str) -> str:
    def assignment(found: re.Match[str]) -> str:
        return found[1] + found[2] + (MASK if _SETTING.search(found[1]) else _masked_text(found[3]))

    return _ASSIGNMENT.sub(assignment, _LOGIN.sub(MASK, text))
