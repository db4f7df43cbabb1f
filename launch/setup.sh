#!/usr/bin/env bash
# Makes .venv in the checkout and installs the project, and any further requirement files given.
# Does nothing when none of them has changed since the last time.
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

# Runs pip with the given arguments, unless the stamp shows that the file is as it was.
install() {
  local file=$1 stamp=.venv/installed-${1//\//-} state
  shift
  state="$PWD $(cksum <"$file")"
  if [[ $(cat "$stamp" 2>/dev/null) != "$state" ]]; then
    echo "Installing $file into .venv" >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@" >&2
    echo "$state" >"$stamp"
  fi
}

install requirements.txt --no-deps -r requirements.txt
install setup.py -c requirements.txt -e .
for file in "$@"; do
  install "$file" -c requirements.txt -r "$file"
done
