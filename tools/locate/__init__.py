"""Turn a target into where it is heard, what sounds with it, and how sure that is."""
