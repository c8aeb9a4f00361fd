"""Call the inputs by their names, so that a small model has only to copy them."""

import re

RANKS = {"first": 1, "1st": 1, "former": 1, "second": 2, "2nd": 2, "latter": 2, "third": 3, "3rd": 3, "fourth": 4}
NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4}
NOUN = r"(?:audio(?: (?:clip|file|track|segment))?|clip|file|recording|track|input)"
REFERENCE = re.compile(
    rf"\b{NOUN} ?#?(?P<number>\d|{'|'.join(NUMBERS)})\b(?![.:]\d| (?:s|secs?|seconds?|db|times)\b)"
    # With no noun, "the second" is a clip only where no other noun can follow.
    rf"|(?:\bthe )?\b(?P<rank>{'|'.join(RANKS)}) (?:{NOUN}|one)\b"
    rf"|\bthe (?P<bare>{'|'.join(RANKS)})(?=\s*(?:$|[.,;!?']|(?:and|then|at|on|to|in|into|with|after|before|so)\b))",
    re.IGNORECASE,
)


def named(text: str, inputs: int) -> str:
    def name(found: re.Match[str]) -> str:
        word = (found["number"] or found["rank"] or found["bare"]).lower()
        number = int(word) if word.isdecimal() else (RANKS | NUMBERS)[word]
        return f"audio{number}" if 0 < number <= inputs else found[0]

    return REFERENCE.sub(name, text) if inputs > 1 else text
