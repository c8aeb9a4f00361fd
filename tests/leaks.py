"""Look for a secret where it should not be."""

from contextlib import suppress

import psutil

from tools.storage import cache_folder


def exposed(secret, folder):
    """Return what shows it: a command line of ours, a file in the folder, or one in the cache that is not private."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [word for word in process.cmdline() if secret in word]
    shared = [path for path in cache_folder("").rglob("*") if path.is_file() and path.stat().st_mode & 0o077]
    small = [path for path in (*folder.rglob("*"), *shared) if path.is_file() and path.stat().st_size < 1e6]
    return found + [path for path in small if secret.encode() in path.read_bytes()]
