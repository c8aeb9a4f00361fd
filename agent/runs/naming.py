"""Choose a run's folder where the user names none."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from tools.errors import InputError

LOGS = Path("logs")
MADE_FOR = ".made-for"


def default_folder(name: str, made_for: Path, ending: str = "") -> Path:
    """Return logs/NAME, or NAME-2 and so on if that belongs to another manifest or output of the same name.

    A file in the folder says whose it is. That path is relative, so that a project can be moved with its logs.
    """
    for number in count(1):
        root = LOGS / f"{name}{f'-{number}' if number > 1 else ''}{ending}"
        owner = os.path.relpath(os.path.realpath(made_for), os.path.realpath(root))
        try:
            root.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), (root / MADE_FOR).open("xb") as file:
                file.write(os.fsencode(owner))
            # It is empty for a moment while another shard of the same run writes it.
            if (root / MADE_FOR).read_bytes() in (os.fsencode(owner), b""):
                break
        except OSError as error:
            raise InputError(f"{root} cannot be written to: {error.strerror}") from error
    return root
