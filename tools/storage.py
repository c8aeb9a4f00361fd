"""Name files, write them atomically, and locate the cache folder."""

import errno
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT = ".partial-"  # A file's name has this prefix while it is being written.


def cache_folder(name: str) -> Path:
    if not (root := os.environ.get("AGENT_CACHE_DIR")):
        from platformdirs import user_cache_dir  # A worker's own environment lacks it, and is told the folder.

        root = user_cache_dir("audio-editing-agent")
    folder = Path(root) / name
    folder.mkdir(parents=True, exist_ok=True)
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
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex[:12]}{plain_suffix(path)}")
    try:
        yield draft
        draft.replace(path)
    except Exception as error:
        if full := _lack_of_room(draft):
            raise OSError(full.errno, full.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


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
