#!/usr/bin/env bash
# Sets up, then runs the demo or, given INPUT OUTPUT [options], a build on this machine.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/launch/setup.sh"
if (($# == 0)); then
  exec "$root/.venv/bin/beam-pipeline" demo
fi
exec "$root/.venv/bin/beam-pipeline" build "$@"
