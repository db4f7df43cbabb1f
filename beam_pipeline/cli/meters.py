"""Progress: a live bar on a terminal, and a line for each stage anywhere else."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from beam_pipeline.progress import Progress

_SECONDS_BETWEEN_LINES = 300


@contextlib.contextmanager
def meter(stream: TextIO) -> Iterator[Progress]:
    if not stream.isatty():
        yield _LineMeter(stream)
        return
    bar = _Bar(stream)
    with bar.live:
        yield bar


class _Meter(Progress):
    """Shows the newest stage. Beam may interleave stages, and one that has been left is not shown again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._done: Counter[str] = Counter()
        self._stage, self._began = "", 0.0
        self._total: int | None = None

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        with self._lock:
            is_new = stage not in self._done
            if is_new:
                self._stage, self._began, self._total = stage, time.monotonic(), None
            self._done[stage] += done
            if stage == self._stage:
                self._total = total or self._total
                self._show(is_new)

    def submitted(self, job_id: str, console_url: str) -> None:
        print(f"Job {job_id}: {console_url}", flush=True)

    def _figures(self) -> str:
        done, elapsed = self._done[self._stage], time.monotonic() - self._began
        if not self._total:
            return f"{done:,}" if done else ""
        if elapsed < 0.5 or not done:
            return f"{done:,} of {self._total:,}"
        left = round((self._total - done) * elapsed / done)
        return f"{done:,} of {self._total:,}, {done / elapsed:,.0f} a second, {left // 60}:{left % 60:02d} left"

    def _show(self, is_new: bool) -> None:
        raise NotImplementedError


class _LineMeter(_Meter):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream, self._written = stream, 0.0

    def _show(self, is_new: bool) -> None:
        if is_new:
            line = self._stage + (f" ({self._total:,})" if self._total else "")
        elif time.monotonic() - self._written > _SECONDS_BETWEEN_LINES:
            line = f"{self._stage}: {self._figures()}"
        else:
            return
        self._written = time.monotonic()
        print(line, file=self._stream, flush=True)


class _Bar(_Meter):
    def __init__(self, stream: TextIO) -> None:
        import rich.console
        import rich.progress

        super().__init__()
        columns = ("{task.description}", rich.progress.BarColumn(20), "{task.fields[figures]}")
        self.live = rich.progress.Progress(
            *columns, console=rich.console.Console(file=stream), transient=True, refresh_per_second=4
        )
        self._task = self.live.add_task("Checking", total=None, figures="")

    def submitted(self, job_id: str, console_url: str) -> None:
        self.live.stop()  # it would divert the line from standard output, and wrap it
        super().submitted(job_id, console_url)
        self.live.start()

    def _show(self, is_new: bool) -> None:
        if is_new:
            self.live.remove_task(self._task)
            self._task = self.live.add_task(self._stage, total=self._total, figures="")
        self.live.update(self._task, total=self._total, completed=self._done[self._stage], figures=self._figures())
