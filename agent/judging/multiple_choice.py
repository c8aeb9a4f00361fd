"""Put a multiple-choice question to a listener, and read its answer. The MMAE judge works the same way."""

import json
import random
import re
from collections.abc import Sequence
from string import ascii_uppercase

TEMPERATURE, VOTES = 0.7, 3


def lettered(right: str, wrong: Sequence[str], seed: str) -> dict[str, str]:
    """Shuffle the choices and give each a letter. The last wrong choice stays last."""
    *others, last = wrong
    shuffled = [right, *others]
    random.Random(seed).shuffle(shuffled)
    return dict(zip(ascii_uppercase, [*shuffled, last], strict=False))


def parsed(reply: str) -> tuple[str, str]:
    """Return the letter and the reason. As in MMAE, text around the JSON is ignored, and a bare letter counts."""
    if not (found := re.search(r"\{.*\}", reply, re.DOTALL)):
        return reply.strip().upper(), ""
    try:
        values = json.loads(found[0])
    except (ValueError, RecursionError):
        return "", ""
    reason = str(values.get("reason", "")).encode(errors="replace").decode()  # JSON admits half a surrogate pair
    return str(values.get("choice", "")).strip().upper(), reason
