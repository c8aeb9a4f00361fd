"""Read the judge's prompt: ours, or one that the user supplies."""

import ast
from pathlib import Path

from pydantic import ValidationError

from agent import toml_file
from agent.resources import shipped
from agent.validation import decoded, explain
from tools.backends.models import Settings
from tools.errors import InputError

CONSTANTS = {"SYSTEM_PROMPT": "system", "USER_PREFIX": "user"}


class JudgePrompt(Settings):
    system: str
    user: str  # after the audio, before the question


def read(path: Path | None = None) -> JudgePrompt:
    path = path or shipped("prompts") / "scoring" / "judge.toml"
    try:
        text = decoded(path)
        return JudgePrompt.model_validate(_constants(text) if path.suffix == ".py" else toml_file.parsed(text))
    except (ValueError, SyntaxError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        forms = 'TOML with "system" and "user", or a .py file that sets SYSTEM_PROMPT and USER_PREFIX to plain strings'
        raise InputError(f"{path}: {reason}. A prompt is {forms}") from error


def _constants(source: str) -> dict[str, object]:
    """Extract the prompt from the MMAE evaluator's module, by parsing it without running it."""
    return {
        CONSTANTS[target.id]: ast.literal_eval(node.value)
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name) and target.id in CONSTANTS
    }
