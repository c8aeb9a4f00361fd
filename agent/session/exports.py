"""Write any of the things that a session can deliver, for a caller that shows the notes itself."""

import warnings
from pathlib import Path
from typing import Literal

from agent.session.session import Session
from tools.errors import InputError
from tools.storage import write_text

Kind = Literal["media", "subtitles", "cut list", "plan"]


def write(session: Session, kind: Kind, path: Path) -> list[str]:
    """Write into an empty folder, and return notes on what the file lacks. Other tracks may be put beside it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        match kind:
            case "media":
                session.export(path)
            case "subtitles":
                session.export_subtitles(path)
            case "cut list":
                session.export_cut_list(path)
            case "plan":
                if path.suffix.lower() != ".json":
                    raise InputError("a plan's name must end in .json")
                write_text(path, session.outcome.rendering.saved_plan.model_dump_json(indent=1))
    notes = [str(each.message) for each in caught if each.category is UserWarning]
    return [note.replace(str(path), path.name) for note in notes]
