"""Worker processes for a local run. pool_process.py is their end of the pipes.

These are new interpreters that load this package alone, and that end when this process does, however it ends.

No library's pool would do. In the standard library's, a fork is unsafe once TensorFlow runs, and a spawn runs the
caller's script again. loky has neither fault, but its workers outlive a parent that is killed, and each runs one job
at a time. A worker here must wait for many requests to an object store at once, and trace while it writes.
"""

import contextlib
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, TypeVar

from beam_pipeline import progress
from beam_pipeline.errors import BuildError
from beam_pipeline.process import interpreter_environment
from beam_pipeline.text import how_it_ended

T = TypeVar("T")
# Ctrl-C reaches every process of a terminal, and only the caller's is to act on it.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from beam_pipeline.pipeline.local.pool_process import main; main()"
)


class _Job(NamedTuple):
    future: Future[Any]
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


_Jobs = queue.SimpleQueue[_Job | None]


class Pool:
    """Runs jobs in its processes or, for as long as it has none, on threads of this one.

    A process hides the `hidden` libraries and loads `modules`. Then it runs `jobs_each` at a time.
    """

    def __init__(
        self, launch: str, modules: Sequence[str], hidden: Sequence[str], jobs_each: int, variables: Mapping[str, str]
    ) -> None:
        self._launch, self._jobs_each, self._variables = launch, jobs_each, variables
        self._arguments = launch, ",".join(modules), ",".join(hidden)
        self._threads = ThreadPoolExecutor(jobs_each, thread_name_prefix="stage")
        self._processes: list[subprocess.Popen[bytes]] = []
        self._fed: list[_Jobs] = []  # a queue for each thread that feeds a pipe
        self._for_any, self._for_first = _Jobs(), _Jobs()
        self._changing, self._is_closed = threading.Lock(), False

    def __len__(self) -> int:
        return len(self._processes)

    def grow(self, count: int) -> None:
        with self._changing:
            while len(self._processes) < count and not self._is_closed:
                self._start([self._for_any] * self._jobs_each + [self._for_first] * (not self._processes))

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if not self._processes:
            return self._threads.submit(function, *arguments)
        return self._put(self._for_any, _Job(Future(), function, arguments))

    def submit_to_first(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """These jobs run one after another in the same process, beside its other jobs."""
        return self._put(self._for_first, _Job(Future(), function, arguments))

    def close(self) -> None:
        """Ends every process, whatever it is doing. Jobs that are left fail."""
        with self._changing:
            self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.kill()
        for jobs in self._fed:
            jobs.put(None)
        for process in self._processes:
            process.communicate()

    def _put(self, jobs: _Jobs, job: _Job) -> Future[Any]:
        with self._changing:
            if self._is_closed:
                job.future.cancel()
            else:
                jobs.put(job)
        return job.future

    def _start(self, queues: list[_Jobs]) -> None:
        ours, theirs = zip(*(Pipe() for _ in queues), strict=True)
        descriptors = [end.fileno() for end in theirs]
        words = [sys.executable, "-P", "-c", _PROGRAM, *self._arguments, *map(str, descriptors)]
        variables = interpreter_environment(self._variables)
        try:
            process = subprocess.Popen(words, stdin=subprocess.PIPE, pass_fds=descriptors, env=variables)
        except OSError as error:
            raise BuildError(f"Could not start a worker process: {error.strerror}. Give a lower --workers.") from error
        self._processes.append(process)
        for end, their_end, jobs in zip(ours, theirs, queues, strict=True):
            their_end.close()
            threading.Thread(target=self._feed, args=(process, end, jobs), daemon=True).start()
            self._fed.append(jobs)

    def _feed(self, process: subprocess.Popen[bytes], pipe: Connection, jobs: _Jobs) -> None:
        """The pipe of a dead process goes on taking jobs, and fails each, so that nobody waits for ever."""
        with pipe:
            with contextlib.suppress(EOFError, OSError):
                pipe.recv_bytes()  # it has loaded, and no job need wait for that
            while job := jobs.get():
                if job.future.set_running_or_notify_cancel():
                    try:
                        job.future.set_result(self._call(process, pipe, job))
                    except Exception as error:  # noqa: BLE001  # whoever waits for the job raises it
                        job.future.set_exception(error)

    def _call(self, process: subprocess.Popen[bytes], pipe: Connection, job: _Job) -> Any:
        request: bytes | None = pickle.dumps((job.function, job.arguments), pickle.HIGHEST_PROTOCOL)
        while True:
            try:
                if request:
                    pipe.send_bytes(request)
                request, reply = None, pipe.recv_bytes()
            except (EOFError, OSError):
                raise _died(process.wait()) from None
            kind, value = pickle.loads(reply)
            if kind == "result":
                return value
            if kind == "error":
                raise value
            try:
                getattr(progress.listener(self._launch), kind)(*value)
            except BaseException:
                process.kill()  # or the next job would be given this one's result
                raise


def _died(status: int) -> BuildError:
    if status == -signal.SIGKILL:
        what = "was killed, perhaps for lack of memory"
        advice = "Run again to go on. If it happens again, give a lower --workers."
    else:
        what = how_it_ended(status)
        advice = "Run again to go on. --verbose shows the process's own messages."
    return BuildError(f"A worker process {what}, so nothing was published. {advice}")
