"""Work out what is in a clip, and find the part of it that a target names."""
