"""A run edits the items of a manifest, and keeps their results in a folder."""
