"""The editing tools. Each is one typed, documented function."""
