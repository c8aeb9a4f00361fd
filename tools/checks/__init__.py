"""This package holds the checks that tools attach to their results."""
