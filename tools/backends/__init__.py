"""The models that tools call, and the processes in which they run."""
