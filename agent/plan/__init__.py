"""An edit is a plan of steps. This package defines what a plan holds, and how it is stored."""
