"""Remember where a session came from, which a saved session does not."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from agent.session import earlier, history
from agent.session.editor import Editor
from agent.session.session import Session
from agent.trace import inputs, reader
from tools.context import Defaults
from tools.errors import InputError, readable
from tools.storage import file_name


class Origin(BaseModel):
    originals: list[str]  # the user's own files, which a cut list names
    defaults: Defaults  # which the plan's steps rely on; a run's differ from the editor's
    item: str | None = None  # the folder of the run's item from which it carried on

    @classmethod
    def of(cls, session: Session, item: Path | None = None) -> Self:
        originals = [readable(str(path)) for path in session._files.originals]
        defaults = session.renderer.context.defaults
        return cls(originals=originals, defaults=defaults, item=readable(str(item.absolute())) if item else None)

    def reopen(self, editor: Editor, folder: Path) -> Session:
        """Do as `Editor.reopen` does, with these files and defaults."""
        saved, working_folder = history.read(folder), editor._new_folder()
        kept = [inputs.kept(folder, name) for name in saved.versions[0].plan.made_for]
        if len(copies := tuple(filter(None, kept))) != len(self.originals):
            raise InputError(f"{folder} has lost its copy of an input")
        for path in [folder / reader.NAME, *folder.glob("*.wav")]:
            shutil.copyfile(path, working_folder / path.name)
        originals = tuple(Path(file_name(path)) for path in self.originals)
        item = earlier.Earlier("", "", saved, copies, originals, self.defaults)
        session = editor._session(copies, working_folder, saved.seed, saved.track, saved.reader, item)
        session.resume(saved)
        return session


def named(session: Session, name: str) -> Session:
    """Give a session's one input the name of the file that was uploaded. A browser does not tell its folder."""
    session._files = replace(session._files, originals=[Path(file_name(name)).absolute()])
    return session
