"""Judge an attempt against the outcomes that were asked for, rank it, and derive a status."""
