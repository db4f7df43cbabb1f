"""Beam's portable job service, with every port of its on loopback: job_service.py PORT_FILE"""

import sys
import threading
from pathlib import Path

import grpc._server
from apache_beam.runners.portability.local_job_service import LocalJobServicer

add_port = grpc._server._Server.add_insecure_port
grpc._server._Server.add_insecure_port = lambda self, address: add_port(self, address.replace("[::]", "localhost"))

service = LocalJobServicer()
Path(sys.argv[1]).write_text(str(service.start_grpc_server(0)))
threading.Event().wait()
