#!/usr/bin/env bash
# Runs a build on Flink: launch/flink.sh INPUT OUTPUT [options]
#
#   FLINK_MASTER          HOST:PORT of a session cluster whose task managers have a worker pool on port 50000.
#                         Without it, a cluster and a worker pool are started on this machine.
#   FLINK_VERSION         default 1.20
#   PARALLELISM           default 2
#   FLINK_JOB_SERVER_JAR  Beam's job server. Without it, Maven fetches the one that matches Beam and Flink.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if (($# < 2)); then
  sed -n '2,8s/^# \{0,1\}//p' "${BASH_SOURCE[0]}" >&2
  exit 2
fi
"$root/launch/setup.sh"
python=$root/.venv/bin/python
flink=${FLINK_VERSION:-1.20}

jar=${FLINK_JOB_SERVER_JAR:-}
if [[ -z $jar ]]; then
  beam=$("$python" -c 'import importlib.metadata as m; print(m.version("apache-beam"))')
  name=beam-runners-flink-$flink-job-server
  jar=$root/.tools/$name-$beam.jar
  if [[ ! -f $jar ]] &&
    ! mvn -q -B dependency:copy "-Dartifact=org.apache.beam:$name:$beam" "-DoutputDirectory=$root/.tools" >&2; then
    echo "Maven could not fetch org.apache.beam:$name:$beam. Set FLINK_JOB_SERVER_JAR to a copy of that jar." >&2
    exit 1
  fi
fi

options=(
  --runner=FlinkRunner "--flink_version=$flink" "--flink_job_server_jar=$jar" "--parallelism=${PARALLELISM:-2}"
  --environment_type=EXTERNAL --sdk_location=container
  --environment_cache_millis=600000 # keeps workers between stages, since each takes seconds to load TensorFlow
)
if [[ -n ${FLINK_MASTER:-} ]]; then
  options+=("--flink_master=$FLINK_MASTER" --flink_submit_uber_jar --environment_config=localhost:50000)
else
  port_file=$(mktemp)
  "$python" "$root/launch/worker_pool.py" "$port_file" &
  pool=$!
  trap 'rm -f "$port_file"; kill "$pool" 2>/dev/null' EXIT
  until [[ -s $port_file ]]; do
    kill -0 "$pool"
    sleep 0.2
  done
  options+=('--flink_master=[local]' "--environment_config=127.0.0.1:$(<"$port_file")")
fi
"$root/.venv/bin/beam-pipeline" build "$1" "$2" "${options[@]}" "${@:3}"
