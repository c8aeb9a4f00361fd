#!/bin/sh
# Installs the bundle's code, makes the run again in again/, and compares the two. Arguments go to the run.
# PYTHON_WITH_AGENT names an interpreter that has this code installed already.
set -eu
cd "$(dirname "$0")"
python=${PYTHON_WITH_AGENT:-code/.venv/bin/python}
[ -n "${PYTHON_WITH_AGENT:-}" ] || code/scripts/setup
# An exit status of 1 means that an item failed, as it may have in the first run.
"$python" -P -m agent.run --input manifest.jsonl --config ./config.toml --no-cache --output-dir again "$@" || [ $? -eq 1 ]
exec "$python" -P -m agent.replay run --against again
