"""Name files, write them atomically, and locate the cache folder."""

import errno
import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tools import cancelling
from tools.cleanup import remove_at_exit

DRAFT = ".partial-"  # A file's name has this prefix while it is being written.


def cache_folder(name: str) -> Path:
    if not (root := os.environ.get("AGENT_CACHE_DIR")):
        from platformdirs import user_cache_dir  # A worker's own environment lacks it, and is told the folder.

        root = user_cache_dir("audio-editing-agent")
    folder = Path(root) / name
    folder.mkdir(parents=True, exist_ok=True)
    if name and folder.stat().st_mode & 0o077:  # Replies and prompts hold the words of private recordings.
        with suppress(PermissionError):
            folder.chmod(0o700)
    return folder


def file_name(text: str) -> str:
    """Return a name as the file system takes it. One that the locale cannot spell is stored as UTF-8."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="backslashreplace"))
    return text


def plain_suffix(path: Path) -> str:
    """Return the suffix in lower case, or nothing if what follows the name's last dot is no ordinary suffix."""
    return path.suffix.lower() if re.fullmatch(r"\.[A-Za-z0-9]{1,10}", path.suffix) else ""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds. A private file stays private."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex[:12]}{plain_suffix(path)}")
    remove_at_exit(draft)
    try:
        yield draft
        cancelling.check()
        if is_private(path):
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    except Exception as error:
        if full := _lack_of_room(draft):
            raise OSError(full.errno, full.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def temporary_folder(prefix: str = "audio-editor-", inside: Path | None = None) -> Iterator[Path]:
    """Yield a private folder, which is removed afterwards even if the process is killed."""
    with tempfile.TemporaryDirectory(prefix=prefix, dir=inside) as folder:
        remove_at_exit(Path(folder))
        yield Path(folder)


def is_private(path: Path) -> bool:
    """Return whether the file exists, and its own permissions keep other users from reading it."""
    with suppress(OSError, ValueError):
        return not path.stat().st_mode & stat.S_IROTH
    return False


def link_or_copy(source: Path, path: Path) -> None:
    """Give a file that never changes a second name, which takes no room where the file system allows it."""
    with replacing(path) as draft:
        try:
            draft.hardlink_to(source)
        except OSError:
            shutil.copy(source, draft)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _lack_of_room(draft: Path) -> OSError | None:
    """Test for a full disk by writing, since libsndfile reports one as it does any other failure."""
    try:
        with draft.open("ab") as file:
            file.write(os.urandom(1 << 16))
    except OSError as error:
        return error if is_disk_full(error) else None
    return None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def digest(*values: object) -> str:
    """Return a stable hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def derive_seed(*values: object) -> int:
    return int(digest(*values)[:8], 16) >> 1
