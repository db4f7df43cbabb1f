#!/usr/bin/env bash
# Sets up this project and the peers, then runs the benchmarks. See `tests/benchmarks/run.sh --help`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
"$root/launch/setup.sh" "$root/tests/requirements.txt"
if [[ ! -x $root/.venv-peers/bin/img2dataset ]]; then
  "$root/.venv/bin/python" -m venv "$root/.venv-peers"
  "$root/.venv-peers/bin/pip" install --quiet -r "$root/tests/benchmarks/requirements.txt"
fi
exec "$root/.venv/bin/python" "$root/tests/benchmarks/benchmark.py" "$@"
