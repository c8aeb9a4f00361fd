"""Decides: plans an edit, checks it and keeps the record."""
