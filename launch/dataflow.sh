#!/usr/bin/env bash
# Runs a build on Dataflow: launch/dataflow.sh INPUT OUTPUT [--no-wait] [options]
#
#   PROJECT  the Google Cloud project's id
#   REGION   such as europe-west4
#   BUCKET   gs://NAME[/PREFIX], for staging and temporary files
#   IMAGE    optional: an image from launch/Dockerfile, with .venv's Python. Else each worker installs the project.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if (($# < 2)); then
  sed -n '2,7s/^# \{0,1\}//p' "${BASH_SOURCE[0]}" >&2
  exit 2
fi

require() { # name, value, pattern, description
  if [[ ! $2 =~ $3 ]]; then
    printf 'dataflow.sh: %s must be %s; found %q.\n' "$1" "$4" "$2" >&2
    exit 2
  fi
}
require PROJECT "${PROJECT:-}" '^([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]$' "a project id, such as my-project"
require REGION "${REGION:-}" '^[a-z]+-[a-z]+[0-9]+$' "a region, such as europe-west4, and not a zone"
require BUCKET "${BUCKET:-}" '^gs://[a-z0-9][a-z0-9._-]+[a-z0-9](/.*)?$' "gs://NAME or gs://NAME/PREFIX"
require INPUT "$1" '^(gs|s3)://' "on gs:// or s3://, where workers can see it"
require OUTPUT "$2" '^(gs|s3)://' "on gs:// or s3://, where workers can see it"

"$root/launch/setup.sh"
python=$root/.venv/bin/python
bucket=${BUCKET%/}
"$python" "$root/launch/check_dataflow.py" "$bucket" "${IMAGE:-}" "$@"

options=(
  --runner=DataflowRunner "--project=$PROJECT" "--region=$REGION"
  "--job_name=beam-pipeline-$(date -u +%Y%m%d-%H%M%S)"
  "--temp_location=$bucket/temp" "--staging_location=$bucket/staging"
  --machine_type=n2-standard-4 # a process a core, of about 1 GB each plus its images
)
if [[ -n ${IMAGE:-} ]]; then
  options+=("--sdk_container_image=$IMAGE" --sdk_location=container)
else
  wheels=$(mktemp -d)
  trap 'rm -rf "$wheels"' EXIT
  mkdir "$wheels/source"
  cp -R "$root"/{beam_pipeline,setup.py,pyproject.toml,README.md} "$wheels/source" # so that no stale build/ ships
  "$python" -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir "$wheels" "$wheels/source" >&2
  options+=("--extra_package=$(echo "$wheels"/*.whl)" "--requirements_file=$root/requirements.txt" --requirements_cache=skip)
fi
"$root/.venv/bin/beam-pipeline" build "$1" "$2" "${options[@]}" "${@:3}"
