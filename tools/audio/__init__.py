"""This package holds clips, spans and time maps, and the signal processing that works on them."""
