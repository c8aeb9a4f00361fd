"""The record of an item: its events, and how they are written and read."""
