#!/usr/bin/env bash
# Sets up, then runs the tests of PyTorch and JAX. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
./setup.sh
exec ../../.venv-frameworks/bin/python -m pytest --config-file pytest.ini "$@"
