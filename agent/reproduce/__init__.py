"""Render a finished run again from its traces, and compare the audio."""

from agent import arithmetic

arithmetic.pin()
