"""This package has one adapter for each audio model."""
