"""Every command and the Python API edit audio through a session."""
