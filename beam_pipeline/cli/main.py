"""The process around a command: its noise, its errors and its exit status."""

import contextlib
import faulthandler
import gc
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import NoReturn

from beam_pipeline.cli import arguments
from beam_pipeline.errors import BeamPipelineError, UsageError
from beam_pipeline.process import GC_THRESHOLDS


def run() -> NoReturn:
    """The console script."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    gc.set_threshold(*GC_THRESHOLDS)
    status = main(sys.argv[1:], own_process=True)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(BrokenPipeError):
            stream.flush()
    # Tearing TensorFlow down takes a second, and after an error would wait for threads that nobody needs.
    os._exit(status)


def main(words: Sequence[str], own_process: bool = False) -> int:
    verbose = False
    try:
        parsed = arguments.parse(words)
        verbose = parsed.verbose
        parsed.owns_process = own_process
        if own_process:
            _prepare_libraries(verbose)
        from beam_pipeline.cli import commands

        status: int = getattr(commands, parsed.command)(parsed)
        return status
    except BeamPipelineError as error:
        if verbose:
            traceback.print_exc()
        print(f"beam-pipeline: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except ModuleNotFoundError as error:
        if verbose:
            traceback.print_exc()
        advice = "A light install only reads datasets. `pip install .`, without --no-deps, gives all that this needs."
        print(f"beam-pipeline: {error}. {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        state = str(interrupt) or "The last published version is whole; run again to go on."
        print(f"beam-pipeline: Interrupted. {state}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `info --rejected | head`
        return 1


def _prepare_libraries(verbose: bool) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")  # a training job may be using the GPU
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # images are spread over the cores, not single ops
    if verbose:
        logging.basicConfig(level=logging.INFO)
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    # TensorFlow's loader and the image codecs write straight to descriptor 2. Python's stderr moves off it.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    faulthandler.enable(sys.stderr)
