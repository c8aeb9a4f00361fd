"""Remember where the editor's work came from."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from agent.session import history
from agent.session.editor import Editor
from agent.session.session import Session
from tools.context import Defaults
from tools.errors import readable
from tools.storage import file_name


class Origin(BaseModel):
    item: str | None = None  # the folder of the run's item from which it carried on
    originals: list[str] = []  # Older work has these two here, and not in its history.
    defaults: Defaults | None = None

    @classmethod
    def of(cls, item: Path | None) -> Self:
        return cls(item=readable(str(item.absolute())) if item else None)

    def reopen(self, editor: Editor, folder: Path) -> Session:
        saved = history.read(folder)
        if not saved.defaults:
            saved.originals, saved.defaults = self.originals, self.defaults
        return editor._reopened(folder, saved)


def named(session: Session, name: str) -> Session:
    """Give a session's one input the name of the file that was uploaded. A browser does not tell its folder."""
    session._files = replace(session._files, originals=[Path(file_name(name)).absolute()])
    return session
