"""Download the weights of several models under one progress bar, in place of the hub's three bars for each."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tools.backends.models import Model, download_gb, fetch, hub, hub_cache

LOOK_S = 0.5


@contextmanager
def hub_silenced() -> Iterator[None]:
    with hub().utils.disable_progress_bars():
        yield


def sized(models: Iterable[Model]) -> list[tuple[Model, float]]:
    """Pair each model with the gigabytes that remain to be downloaded. Raise `BackendError` if one is refused."""
    with hub_silenced():
        return [(model, download_gb(model)) for model in models]


def download(models: Iterable[tuple[Model, float]], notify: Callable[[str], None]) -> None:
    """Download what `sized` found to remain. The bar appears only on a terminal."""
    if not (wanted := [(model, gb) for model, gb in models if gb]):
        return
    from tqdm import tqdm

    total_gb, count = sum(gb for _, gb in wanted), "1 model" if len(wanted) == 1 else f"{len(wanted)} models"
    notify(f"Downloading {count} ({max(total_gb, 0.1):.1f} GB). This is done only once.")
    layout = "{percentage:3.0f}%|{bar}| {n:.1f}/{total:.1f} GB [{elapsed}<{remaining}] {desc}"
    with hub_silenced(), tqdm(total=total_gb, bar_format=layout, smoothing=0, disable=None) as bar:
        for model, gb in wanted:
            bar.set_description_str(model.id)
            with _followed(model, gb, bar):
                fetch(model)


@contextmanager
def _followed(model: Model, gb: float, bar: Any) -> Iterator[None]:
    """Move the bar as the model's folder grows, since the hub reports progress only to bars of its own."""
    before_gb, start_gb, ended = _stored_gb(model), bar.n, threading.Event()

    def follow() -> None:
        while not ended.wait(LOOK_S):
            with suppress(FileNotFoundError):  # A file is renamed once it is complete.
                bar.update(max(0, start_gb + min(gb, _stored_gb(model) - before_gb) - bar.n))

    (follower := threading.Thread(target=follow)).start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
    bar.update(min(start_gb + gb, bar.total) - bar.n)


def _stored_gb(model: Model) -> float:
    folder = hub_cache() / hub().file_download.repo_folder_name(repo_id=model.id, repo_type="model") / "blobs"
    return sum(file.stat().st_size for file in folder.glob("*")) / 1e9
