"""One adapter for each audio model."""
