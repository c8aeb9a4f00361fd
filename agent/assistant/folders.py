"""Confine an assistant to the folders that the user named."""

import os
from collections.abc import Sequence
from pathlib import Path

from tools.errors import InputError
from tools.storage import file_name


class Folders:
    def __init__(self, folders: Sequence[Path]) -> None:
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise InputError(f"{missing[0]} is not a folder")
        self.roots = [folder.resolve() for folder in folders]
        self.inputs: list[Path] = []  # every file that was opened, also by an earlier session

    def inside(self, name: str) -> Path:
        """Return the path that a name leads to, through any links. A relative one starts in the first folder."""
        if "\0" in name:
            raise InputError("a path cannot hold a null character")
        path = Path(os.path.realpath(self.roots[0] / file_name(name)))
        if not any(path.is_relative_to(root) for root in self.roots):
            raise InputError(f"{name} is outside the folders that may be used: {', '.join(map(str, self.roots))}")
        return path

    def writable(self, name: str, overwrite: bool) -> Path:
        path = self.inside(name)
        if path.is_dir():
            raise InputError(f"{name} is a folder")
        if path.exists() and any(each.exists() and path.samefile(each) for each in self.inputs):
            raise InputError(f"{name} is an input, which is never overwritten")
        if path.exists() and not overwrite:
            raise InputError(f"{name} exists. Choose another name, or set overwrite")
        return path
