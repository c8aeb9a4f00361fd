"""Check an entrant's bundle as an organizer would."""

from agent import arithmetic

arithmetic.pin()
