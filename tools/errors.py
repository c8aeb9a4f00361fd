"""These failures carry a message for a person or for the planner. Any other exception is a bug."""


class AgentError(Exception):
    """The message of this error names the cause, so it is shown without a traceback."""


class InputError(AgentError):
    """A file, flag or config cannot be used."""


class ToolError(AgentError):
    """A step cannot run as written. The planner may repair it."""


class Unavailable(ToolError):
    """A step needs a model or a sound that this run does not have. It becomes a `cannot` step."""


class BackendError(AgentError):
    """A model could not be fetched, started or reached."""
