"""This package holds the planner: its prompts, the schemas of its replies, and the conversation with it."""
