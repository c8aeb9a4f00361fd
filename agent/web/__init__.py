"""The editor in the browser: a local server over a session, and the page in static/."""
