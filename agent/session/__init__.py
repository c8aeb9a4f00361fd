"""The session, through which every command and the Python API edit audio."""
