#!/usr/bin/env bash
# Makes .venv in the checkout and installs the project, and any further requirement files given.
# Uses uv if it is on the PATH, and pip otherwise. Does nothing when no file has changed since the last time.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
  found=
  for python in ${PYTHON:+"$PYTHON"} python3.11 python3 python3.12 python3.13; do
    if "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null; then
      found=$python
      break
    fi
  done
  if [[ -z $found ]]; then
    echo "beam-pipeline needs Python 3.11, 3.12 or 3.13. Install one, or set PYTHON to its path." >&2
    exit 1
  fi
  "$found" -m venv --clear .venv
fi

if command -v uv >/dev/null; then
  # uv would leave the bytecode to the first build, and then to every build if .venv is read-only.
  tool=uv installer=(uv pip install --python .venv/bin/python --compile-bytecode)
else
  tool=pip installer=(.venv/bin/python -m pip install --disable-pip-version-check)
fi

# Prints a line every 10 seconds until the given process ends, since pip is silent while it unpacks.
show_progress() {
  local began=$SECONDS shown=$SECONDS packages
  while sleep 0.2 && kill -0 "$1" 2>/dev/null; do
    if ((SECONDS - shown >= 10)); then
      shown=$SECONDS packages=(.venv/lib/*/site-packages/*.dist-info)
      echo "  $((SECONDS - began)) s: ${#packages[@]} packages are in .venv"
    fi
  done
}

# Runs the installer with the given arguments, unless the stamp shows that the file is as it was.
install() {
  local file=$1 stamp=.venv/installed-${1//\//-} state
  shift
  state="$PWD $(cksum <"$file")"
  if [[ $(cat "$stamp" 2>/dev/null) != "$state" ]]; then
    echo "Installing $file into .venv, with $tool"
    (
      installing=$BASHPID
      show_progress "$installing" &
      exec "${installer[@]}" "$@"
    )
    echo "$state" >"$stamp"
  fi
} >&2

install requirements.txt --no-deps -r requirements.txt
install setup.py -c requirements.txt -e .
for file in "$@"; do
  install "$file" -c requirements.txt -r "$file"
done
