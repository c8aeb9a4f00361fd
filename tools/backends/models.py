"""Locate and download the weights of models."""

import os
import re
from datetime import date
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel, ConfigDict

from tools.backends import telemetry
from tools.backends.stamps import stamp
from tools.errors import BackendError
from tools.storage import cache_folder, digest


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Model(Settings):
    """`id` is a Hugging Face repository, a folder (one that starts with /, ./, ~ or $), or a web address.

    A web address has each of `files` below it, and their SHA-256 hashes, joined by spaces, as its `revision`.
    """

    id: str
    revision: str | None = None
    files: list[str] = []  # patterns that must each match; empty for the whole repository
    licence: str | None = None
    released: date | None = None
    evidence: str | None = None

    @property
    def local(self) -> bool:
        return self.id.startswith(("/", ".", "~", "$"))

    @property
    def on_web(self) -> bool:
        return "://" in self.id


def hub() -> ModuleType:
    """Return `huggingface_hub`. Take it from here, so that its telemetry is off before it loads."""
    telemetry.switch_off()
    import huggingface_hub.file_download  # This also loads `constants`, `errors` and `utils`.

    return huggingface_hub


def hub_cache() -> Path:
    return Path(hub().constants.HF_HUB_CACHE)


def fetch(model: Model) -> Path:
    """Return the folder that holds the model's files, downloading them if needed."""
    folder = Path(os.path.expandvars(model.id)).expanduser() if model.local else _download(model)
    if missing := _missing(model, folder):
        raise BackendError(f"{model.id}: {', '.join(missing)} not found in {folder}")
    return folder


def resolved(model: Model, folder: Path) -> Model:
    """Return the model with its revision set to the commit that was actually fetched."""
    return model if model.local or model.on_web else model.model_copy(update={"revision": folder.name})


def local_stamp(*models: Model) -> str:
    """Tell apart the weights that have been in the user's own folders. Other models have a revision for that."""
    files = [
        file
        for model in models
        if model.local
        for pattern in model.files or ["**/*"]
        for file in sorted(fetch(model).glob(pattern))
        if file.is_file()
    ]
    return stamp(*files) if files else ""


def stored_identity(model: Model) -> str | None:
    """Return the revision or stamp of the weights that are on this machine, or None. Nothing is downloaded."""
    if not (folder := _stored(model)):
        return None
    return local_stamp(model) if model.local else resolved(model, folder).revision


def _missing(model: Model, folder: Path) -> list[str]:
    return [pattern for pattern in model.files or ["*"] if not any(folder.glob(pattern))]


def is_here(model: Model) -> bool:
    return _stored(model) is not None


def is_published(model: Model) -> bool:
    """Ask the hub whether the model's revision is a commit of its main branch."""
    try:
        return any(commit.commit_id == model.revision for commit in hub().list_repo_commits(model.id))
    except Exception as error:
        raise _refusal(model, error) from error


def download_gb(model: Model) -> float:
    """Return how many gigabytes remain to be downloaded. Raise `BackendError` if the hub refuses the model."""
    if model.local or model.on_web:  # What is on the web is small enough to be fetched at once.
        fetch(model)
    if is_here(model):
        return 0
    try:
        files = hub().snapshot_download(
            model.id, revision=model.revision, allow_patterns=model.files or None, dry_run=True
        )
    except Exception as error:
        raise _refusal(model, error) from error
    return sum(file.file_size or 0 for file in files if file.will_download) / 1e9


def _stored(model: Model) -> Path | None:
    try:
        if model.local:
            return fetch(model)
        if model.on_web:
            return None if _missing(model, _web_folder(model)) else _web_folder(model)
        patterns = model.files or None
        folder = Path(
            hub().snapshot_download(model.id, revision=model.revision, allow_patterns=patterns, local_files_only=True)
        )
    except (OSError, ValueError, BackendError):
        return None
    return None if _missing(model, folder) else folder


def _download(model: Model) -> Path:
    if model.files and (folder := _stored(model)):
        return folder
    try:
        if model.on_web:
            return _from_web(model)
        return Path(hub().snapshot_download(model.id, revision=model.revision, allow_patterns=model.files or None))
    except Exception as error:
        raise _refusal(model, error) from error


def _web_folder(model: Model) -> Path:
    return cache_folder("weights") / digest(model.id, model.revision)[:16]


def _from_web(model: Model) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    for name, sha256 in zip(model.files, (model.revision or "").split(), strict=True):
        pooch.retrieve(f"{model.id}/{name}", sha256, name, _web_folder(model))
    return _web_folder(model)


def _refusal(model: Model, error: BaseException) -> BackendError:
    """Turn any download error into a `BackendError`.

    The hub client also raises the errors of its HTTP library, and it has changed that library before.
    """
    if any(isinstance(each, hub().errors.GatedRepoError) for each in (error, error.__cause__)):
        return BackendError(f"{model.id} is gated: ask for access on its Hugging Face page, then run `hf auth login`")
    reason = re.sub(r"\s+", " ", str(error))[:160]
    return BackendError(f"{model.id} could not be downloaded ({reason})")
