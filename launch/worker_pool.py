"""Starts Beam's Python workers for the Flink task manager beside it: `worker_pool.py [--port N] [PORT_FILE]`.

It differs from Beam's own `worker_pool_main` in three ways:

- It listens on loopback only. A pool runs whatever a caller sends it.
- Its workers get the job's options, such as --s3_endpoint_url. Beam's do so only inside Beam's container.
- Workers are forked from a process that has loaded TensorFlow. Flink ends a worker whenever no stage is using it,
  some 25 times in one build, and a new interpreter would take up to 10 seconds each time.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import grpc
from apache_beam.portability.api import (
    beam_fn_api_pb2,
    beam_fn_api_pb2_grpc,
    beam_provision_api_pb2,
    beam_provision_api_pb2_grpc,
)
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format, text_format


class WorkerPool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self, to_forker: Connection) -> None:
        self._to_forker, self._sending = to_forker, threading.Lock()

    def StartWorker(self, request: Any, context: Any) -> Any:
        with grpc.insecure_channel(request.provision_endpoint.url) as channel:
            ask = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo
            job = ask(
                beam_provision_api_pb2.GetProvisionInfoRequest(), metadata=[("worker_id", request.worker_id)]
            ).info
        environment = {
            "WORKER_ID": request.worker_id,
            "PIPELINE_OPTIONS": json_format.MessageToJson(job.pipeline_options),
            "RUNNER_CAPABILITIES": " ".join(job.runner_capabilities),
            "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.control_endpoint),
            "LOGGING_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.logging_endpoint),
        }
        with self._sending:
            self._to_forker.send(environment)
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request: Any, context: Any) -> Any:
        """A worker ends when its runner hangs up. The id would not do: every job numbers its workers from 1."""
        return beam_fn_api_pb2.StopWorkerResponse()


def fork_workers(requests: Connection, pools_end: Connection) -> None:
    """Forks a worker for each request, and ends them all when the pool has gone.

    This process runs no TensorFlow op and opens no gRPC channel, since their threads would not survive a fork.
    """
    pools_end.close()
    os.setpgrp()
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # images are spread over the cores, not single ops
    for module in ("remote.portable_job", "writing.shard_writer", "analysis.on_beam"):
        importlib.import_module(f"beam_pipeline.pipeline.{module}")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a worker
    with contextlib.suppress(EOFError):
        while True:
            environment = requests.recv()
            if os.fork() == 0:
                work(environment)
    os.killpg(0, signal.SIGKILL)


def work(environment: dict[str, str]) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.environ.update(environment)
        sdk_worker_main.main([])
    finally:
        os._exit(0)  # at once: the runner has given up on any bundle that is still running


def main() -> None:
    parser = argparse.ArgumentParser(description="A pool of Beam's Python workers, on loopback.")
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("port_file", nargs="?", type=Path, help="gets the port's number once the pool is listening")
    arguments = parser.parse_args()

    requests, to_forker = multiprocessing.Pipe(duplex=False)
    forker = multiprocessing.get_context("fork").Process(target=fork_workers, args=(requests, to_forker))
    forker.start()
    assert forker.pid is not None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # By default, gRPC would share a port that another pool already has.
        server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.so_reuseport", 0)])
        beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(to_forker), server)
        port = server.add_insecure_port(f"127.0.0.1:{arguments.port}")
        server.start()
        if arguments.port_file:
            arguments.port_file.write_text(str(port))
        forker.join()
        sys.exit("worker_pool.py: The process that starts workers has ended.")
    except KeyboardInterrupt:
        pass
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(forker.pid, signal.SIGKILL)
        forker.kill()  # in case it has no group of its own yet
        forker.join()


if __name__ == "__main__":
    main()
