"""The real command, struck by a real fault as it is about to publish a file: FAULT PREFIX NTH ARGUMENT..."""

import itertools
import os
import resource
import signal
import sys
import time

from beam_pipeline.cli.main import run
from beam_pipeline.filesystems.folder import Folder

fault, prefix, nth = sys.argv[1:4]
del sys.argv[1:4]
publish, calls = Folder.publish, itertools.count(1)


def striking(self, draft, name, replace=True):
    if name.startswith(prefix) and next(calls) == int(nth):
        if fault == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        else:
            os.kill(os.getpid(), getattr(signal, fault))
            time.sleep(30)  # Ctrl-C must not wait for a worker
    return publish(self, draft, name, replace)


Folder.publish = striking
run()
