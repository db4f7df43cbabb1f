#!/usr/bin/env bash
# Runs a build on Flink: launch/flink.sh INPUT OUTPUT [options]
#
#   FLINK_MASTER          HOST:PORT of a session cluster whose task managers have a worker pool on port 50000.
#                         Without it, a cluster and a worker pool run on this machine for as long as the build.
#   FLINK_VERSION         default: the cluster's, or 1.20
#   PARALLELISM           default 2
#   FLINK_JOB_SERVER_JAR  Beam's job server. Without it, Maven fetches one for that version of Flink.
#   OPEN_PORTS            1 lets Beam's job server listen on every interface. Without it, a run on this machine is
#                         confined to loopback, and one that cannot be is refused.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if (($# < 2)); then
  sed -n '2,10s/^# \{0,1\}//p' "${BASH_SOURCE[0]}" >&2
  exit 2
fi
fail() { # status, message
  echo "flink.sh: $2" >&2
  exit "$1"
}

for word in "${@:3}"; do
  if [[ $word == --no-wait && -z ${FLINK_MASTER:-} ]]; then
    fail 2 "--no-wait needs a cluster that outlives this command. Set FLINK_MASTER, or leave --no-wait out."
  fi
done

"$root/launch/setup.sh"
python=$root/.venv/bin/python
parallelism=${PARALLELISM:-2}
[[ $parallelism =~ ^[1-9][0-9]*$ ]] || fail 2 "PARALLELISM must be a whole number, at least 1."
[[ ${OPEN_PORTS:-} =~ ^[01]?$ ]] || fail 2 "OPEN_PORTS must be 1, 0 or unset; found ${OPEN_PORTS@Q}."

flink=1.20 takes_jars=False
if [[ -n ${FLINK_MASTER:-} ]]; then
  cluster=$("$python" "$root/launch/flink/ask_cluster.py" "$FLINK_MASTER")
  read -r flink takes_jars <<<"$cluster"
fi
flink=${FLINK_VERSION:-$flink}

# Beam's job server runs here unless the job goes to a cluster inside a jar. It asks nobody who they are.
confine=()
if [[ $takes_jars == False && ${OPEN_PORTS:-} != 1 ]]; then
  if [[ -n ${FLINK_MASTER:-} ]]; then
    need="a cluster that takes no jars (web.submit.enable)"
  elif [[ ${FLINK_JOB_SERVER_JAR:-} == *://* ]]; then
    need=FLINK_JOB_SERVER_JAR
  else
    need=$("$python" "$root/launch/flink/needs_network.py" "$@")
  fi
  [[ -z $need ]] || fail 2 "This run cannot be confined to loopback, since it must reach $need. Beam's servers would \
take jobs from anyone who can reach this machine. Set OPEN_PORTS=1 to run all the same, behind a firewall."
  confine=("$python" "$root/launch/flink/confine.py")
fi

if [[ $takes_jars == False ]] && ! command -v java >/dev/null; then
  fail 1 "Beam's job server needs Java 11 or later. Install it, and put java on the PATH."
fi
jar=${FLINK_JOB_SERVER_JAR:-$("$root/launch/flink/job_server.sh" "$flink")}

exec "${confine[@]}" "$root/launch/flink/run.sh" "$flink" "$jar" "$parallelism" "$takes_jars" "$@"
