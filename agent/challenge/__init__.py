"""Score a run by MMAE's rubrics, and pack it as a submission."""
