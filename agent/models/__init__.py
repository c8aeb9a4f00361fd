"""Download, place, start and test the models that a config names."""
