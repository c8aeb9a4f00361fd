"""Implement the save command, in which a file's suffix says what goes into it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from agent.debug import drawing, playback
from agent.debug.stops import Stop
from agent.session.session import Session
from tools.errors import InputError
from tools.media import writing
from tools.media.export_checks import Delivered
from tools.storage import write_text


def save(text: str, at: Stop, session: Session, folder: Path, inputs: Sequence[Path], overwrite: bool) -> list[str]:
    """Save a plan, picture or audio, and return the lines to show the person. `folder` is the item's own."""
    try:
        *words, name = shlex.split(text)
        path = Path(name).expanduser().resolve()
    except (ValueError, RuntimeError) as error:
        raise InputError(f"that is no file name: {error}") from error
    suffix, delivered = path.suffix.lower(), Delivered()
    if suffix not in (allowed := [".json"] if words == ["plan"] else [*writing.SUFFIXES, ".svg", ".json"]):
        raise InputError(f"the name must end in {', '.join(allowed)}")
    if suffix == ".json" and words not in ([], ["plan"]):
        raise InputError("usage: save plan FILE.json. Put a name with spaces in quotes")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{name} is an input, which is never overwritten")
    if path.is_relative_to(folder.resolve()):
        raise InputError(f"{name} lies among the session's own records. Choose another place")
    if path.exists() and not overwrite:
        raise InputError(f"{name} exists. Use save! to overwrite it")
    if suffix == ".json":
        plan = at.plan.model_copy(update={"made_for": at.rendering.saved_plan.made_for})
        write_text(path, plan.model_dump_json(indent=1))
    elif suffix == ".svg":
        write_text(path, drawing.picture(*playback.beside_input(at.rendering, folder, words)))
    else:
        delivered = session.exports.media(path, playback.pick(at.rendering, folder, words)[1])
    clipped = [f"{delivered.clipped_samples} samples were clipped."] if delivered.clipped_samples else []
    return [f"Wrote {name}", *clipped, *delivered.notes]
