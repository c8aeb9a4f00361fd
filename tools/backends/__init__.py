"""This package holds the models that tools call, and the processes in which they run."""
