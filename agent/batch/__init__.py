"""Edit many items, in several processes or on several machines."""

from agent import arithmetic

arithmetic.pin()
