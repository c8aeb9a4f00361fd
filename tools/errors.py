"""These failures carry a message for a person or for the planner. Any other exception is a bug."""

import re

_SURROGATES = re.compile("[\udc80-\udcff]+")


def readable(text: str) -> str:
    """Return text that can be stored and shown.

    Python holds the bytes of a name or an argument that the locale cannot decode as lone surrogates. They are read as
    UTF-8 if they can be, and are otherwise written as escapes.
    """
    text = _SURROGATES.sub(lambda run: run[0].encode(errors="surrogateescape").decode(errors="backslashreplace"), text)
    return text.encode(errors="backslashreplace").decode()


def shortened(text: str, characters: int) -> str:
    """Leave out the middle of a long text, since a message often names its cause last."""
    half = (characters - 1) // 2
    return text if len(text) <= characters else f"{text[:half]}…{text[-half:]}"


class AgentError(Exception):
    """The message of this error names the cause, so it is shown without a traceback."""

    def __str__(self) -> str:
        return readable(super().__str__())


class InputError(AgentError):
    """A file, flag or config cannot be used."""


class ToolError(AgentError):
    """A step cannot run as written. The planner may repair it."""


class Unavailable(ToolError):
    """A step needs a model or a sound that this run does not have. It becomes a `cannot` step."""


class BackendError(AgentError):
    """A model could not be fetched, started or reached."""
