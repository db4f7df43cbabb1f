#!/usr/bin/env bash
# Sets up, then runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
launch/setup.sh tests/requirements.txt
exec .venv/bin/python -m pytest --numprocesses 2 "$@"
