"""This package reads and writes files: their sound, picture, tags, texts and timelines."""
