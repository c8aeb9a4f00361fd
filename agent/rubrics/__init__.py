"""A rubric says what must be true of the output. This measures it, and ranks the attempts."""
