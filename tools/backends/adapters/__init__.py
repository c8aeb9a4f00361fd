"""This package has one adapter for each audio model."""

from tools.backends import telemetry

telemetry.switch_off()  # A worker starts with it off, but a script or a test may use an adapter directly.
