"""The kinds of outcome that the planner can ask for, one family to a file, and what they are measured with."""
