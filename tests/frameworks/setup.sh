#!/usr/bin/env bash
# Makes .venv-frameworks: the README's light install with PyTorch and JAX, and neither TensorFlow nor Beam. 6 GB.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
launch/setup.sh

read -ra libraries < <(sed -n 's/^pip install \(numpy .*\) && pip install --no-deps \.$/\1/p' README.md)
home=.venv-frameworks
state="$PWD ${libraries[*]} $(cat requirements.txt tests/frameworks/requirements.txt | cksum)"
if [[ $(cat $home/installed 2>/dev/null) != "$state" ]]; then
  .venv/bin/python -m venv --clear $home
  if command -v uv >/dev/null; then
    install=(uv pip install --quiet --python "$home/bin/python" --compile-bytecode)
  else
    install=("$home/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir)
  fi
  "${install[@]}" -c requirements.txt -r tests/frameworks/requirements.txt "${libraries[@]}"
  "${install[@]}" --no-deps -e .
  echo "$state" >$home/installed
fi
