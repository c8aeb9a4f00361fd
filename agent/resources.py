"""Locate the prompts and configs, which lie beside the code in a checkout and inside it in a wheel."""

from pathlib import Path


def shipped(folder: str) -> Path:
    package = Path(__file__).parent
    inside = package / "shipped" / folder
    return inside if inside.is_dir() else package.parent / folder
