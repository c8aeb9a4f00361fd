"""Start and manage the processes that serve the audio models."""
