"""This package defines an item's trace: its events, and how they are written and read."""
