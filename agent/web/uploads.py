"""Hold the files that the page has sent until an action uses them. Each lies alone in a folder."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tools.errors import InputError, readable


class Uploads:
    def __init__(self) -> None:
        self._numbers, self._held = count(1), dict[int, tuple[Path, str]]()

    def add(self, path: Path, title: str) -> int:
        self._held[number := next(self._numbers)] = path, title
        return number

    @contextmanager
    def used(self, numbers: Sequence[int]) -> Iterator[dict[Path, str]]:
        """Yield the title of each file by its path, and delete the files afterwards. Errors name them by title."""
        files = dict(self._held.pop(number) for number in numbers if number in self._held)
        try:
            if len(files) < len(numbers):
                raise InputError("that file is no longer here. Choose it again")
            yield files
        except InputError as error:
            message = str(error)
            for path, title in files.items():
                message = message.replace(readable(str(path)), title)
            raise InputError(message) from error
        finally:
            for path in files:
                shutil.rmtree(path.parent, ignore_errors=True)
