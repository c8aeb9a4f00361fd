"""Separate one source from a mix, and put it back after an edit."""
