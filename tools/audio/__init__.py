"""Signal processing and audio files, with no models."""
