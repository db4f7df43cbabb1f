#!/usr/bin/env bash
# The second half of flink.sh, which may have confined it to loopback. Runs the build and all that it needs on this
# machine, and cleans up: run.sh FLINK_VERSION JAR PARALLELISM TAKES_JARS INPUT OUTPUT [options]
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
python=$root/.venv/bin/python
flink=$1 jar=$2 parallelism=$3 takes_jars=$4
shift 4

exec {pool_log}>/dev/null
for word in "${@:3}"; do
  [[ $word != --verbose ]] || pool_log=2
done

# Beam, Flink and Java all leave temporary files, so they get a folder that goes when this script does.
TMPDIR=$(mktemp -d -t beam-pipeline.XXXXXX)
export TMPDIR
pool='' build=''
finish() {
  trap '' INT TERM HUP
  for process in $build $pool; do
    if kill "$process" 2>/dev/null; then
      wait "$process" || true
    fi
  done
  [[ -z $build ]] || kill -KILL -- "-$build" 2>/dev/null || true # Java, if the command was killed outright
  rm -rf "$TMPDIR"
}
trap finish EXIT
trap 'exit 1' INT TERM HUP

options=(
  --runner=FlinkRunner "--flink_version=$flink" "--flink_job_server_jar=$jar" "--parallelism=$parallelism"
  --environment_type=EXTERNAL --sdk_location=container
)
java_options=("-Djava.io.tmpdir=$TMPDIR" -XX:-UsePerfData --add-opens=java.base/java.{lang,nio,util}"=ALL-UNNAMED")
if [[ -n ${FLINK_MASTER:-} ]]; then
  options+=("--flink_master=$FLINK_MASTER" --environment_config=localhost:50000)
  [[ $takes_jars == False ]] || options+=(--flink_submit_uber_jar)
else
  "$python" "$root/launch/worker_pool.py" "$TMPDIR/port" 1>&"$pool_log" 2>&1 &
  pool=$!
  until [[ -s $TMPDIR/port ]]; do
    if ! kill -0 "$pool" 2>/dev/null; then
      echo "flink.sh: The worker pool did not start. --verbose shows why." >&2
      exit 1
    fi
    sleep 0.2
  done
  options+=('--flink_master=[local]' "--environment_config=127.0.0.1:$(<"$TMPDIR/port")")
  export FLINK_CONF_DIR=$TMPDIR
  cp "$root/launch/flink/config.yaml" "$FLINK_CONF_DIR"
  printf "taskmanager.memory.network.%s: $((128 * parallelism))m\n" min max >>"$FLINK_CONF_DIR/config.yaml"
  # Java looks up this machine's name, and on loopback alone could neither ask a name server nor use its answer.
  echo "127.0.0.1 localhost $HOSTNAME" >"$TMPDIR/hosts"
  [[ ${OPEN_PORTS:-} == 1 ]] || java_options+=("-Djdk.net.hosts.file=$TMPDIR/hosts")
fi
options+=("${java_options[@]/#/--job_server_jvm_properties=}")

# In the background, because bash runs no trap while it waits for a command in the foreground. In a process group of
# its own, so that Ctrl-C reaches it once, from the trap, and it can stop Java and free the output in order.
set -m
"$root/.venv/bin/beam-pipeline" build "$1" "$2" "${options[@]}" "${@:3}" </dev/null &
build=$!
set +m
wait "$build"
