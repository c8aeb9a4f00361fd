"""Words, languages and descriptions of sounds."""
