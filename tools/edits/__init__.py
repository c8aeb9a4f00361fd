"""This package holds the editing tools. Each is one typed, documented function."""
