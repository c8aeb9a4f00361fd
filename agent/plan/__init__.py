"""An edit is a plan of steps. This is what a plan holds, and how it is stored."""
