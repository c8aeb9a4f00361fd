"""Check a folder of a user's own prompts before a run, so that a slip does not fail every item or go unnoticed."""

import os
import tomllib
from pathlib import Path
from string import Template

from agent.resources import MAX_PROMPT_MB, PROMPTS_DIR, shipped
from agent.validation import decoded
from tools.errors import InputError


def use(folder: Path | None) -> None:
    """Use the folder's prompts from now on. Without one, only check the folder that the environment names."""
    if not (named := folder or os.environ.get(PROMPTS_DIR)):
        return
    if not (folder := Path(named)).is_dir():
        raise InputError(f"{folder} is no folder of prompts")
    known = {path.name: path for path in sorted(shipped("prompts").glob("*.*"))}
    own = [path for path in sorted(folder.iterdir()) if path.suffix in (".md", ".toml") and path.name[0] != "."]
    if (unknown := [path.name for path in own if path.name not in known]) or not own:
        raise InputError(f"{folder} has {', '.join(unknown) or 'no prompt'}. The prompts are {', '.join(known)}")
    for path in own:
        if path.suffix == ".toml":
            _check_examples(path)
        elif wanted := set(Template(decoded(known[path.name])).get_identifiers()):
            text = Template(decoded(path, MAX_PROMPT_MB))
            if not text.is_valid() or set(text.get_identifiers()) - wanted:
                raise InputError(f"{path} may fill in only ${', $'.join(sorted(wanted))}. Write $$ for a dollar sign")
    os.environ[PROMPTS_DIR] = str(folder.absolute())


def _check_examples(path: Path) -> None:
    try:
        for group in tomllib.loads(decoded(path, MAX_PROMPT_MB))["scenes"]:
            "".join([group["scene"], *(request + reply for request, reply in group["examples"])])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} needs [[scenes]], each with a scene and pairs of texts as examples: {error}"
        ) from error
