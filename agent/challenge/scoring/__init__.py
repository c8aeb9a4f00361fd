"""Score a run by MMAE's rubrics."""
