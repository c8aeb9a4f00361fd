"""This package holds audio processing, scene analysis, the editing tools and their models. It never imports `agent`."""
