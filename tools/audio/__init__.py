"""This package processes signals and reads and writes audio files, with no models."""
