"""This package finds the beats, key and form of music, and writes and plays simple notes, with no models."""
