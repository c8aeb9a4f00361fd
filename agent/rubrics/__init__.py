"""A rubric says what must be true of the output. This package measures that, and ranks the attempts."""
