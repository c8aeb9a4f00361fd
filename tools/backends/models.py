"""Where a model's weights come from."""

import os
import re
from datetime import date
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from tools.errors import BackendError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Model(Settings):
    """`id` is a Hugging Face repository, or a folder: one that starts with /, ./, ~ or $."""

    id: str
    revision: str | None = None
    files: list[str] = []  # patterns that must each match; empty for the whole repository
    licence: str | None = None
    released: date | None = None
    evidence: str | None = None

    @property
    def local(self) -> bool:
        return self.id.startswith(("/", ".", "~", "$"))


def fetch(model: Model) -> Path:
    """The folder that holds the model's files, downloaded if need be."""
    folder = Path(os.path.expandvars(model.id)).expanduser() if model.local else _download(model)
    if missing := _missing(model, folder):
        raise BackendError(f"{model.id}: {', '.join(missing)} not found in {folder}")
    return folder


def resolved(model: Model, folder: Path) -> Model:
    """With the commit that was really fetched."""
    return model if model.local else model.model_copy(update={"revision": folder.name})


def _missing(model: Model, folder: Path) -> list[str]:
    return [pattern for pattern in model.files or ["*"] if not any(folder.glob(pattern))]


def _download(model: Model) -> Path:
    from huggingface_hub import snapshot_download

    def snapshot(offline: bool) -> Path:
        patterns = model.files or None
        return Path(
            snapshot_download(model.id, revision=model.revision, allow_patterns=patterns, local_files_only=offline)
        )

    try:
        if model.files and not _missing(model, folder := snapshot(offline=True)):
            return folder
    except OSError:
        pass
    try:
        return snapshot(offline=False)
    except Exception as error:  # the hub client raises its HTTP library's errors too, and has changed that library
        reason = re.sub(r"\s+", " ", str(error))[:160]
        raise BackendError(f"{model.id} could not be downloaded ({reason})") from error
