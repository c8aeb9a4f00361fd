"""The checks that tools attach to their results."""
