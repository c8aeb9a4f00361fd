"""Check a run against the challenge's rules, and pack it."""
