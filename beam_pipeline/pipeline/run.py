"""One execution of a request. Nearly every stage receives it as a side input, so nothing in it grows with the data."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline import progress
from beam_pipeline.errors import REFUSALS, BuildError, StorageError
from beam_pipeline.format import versions
from beam_pipeline.format.decisions import UNDECIDED, Decisions
from beam_pipeline.format.locks import Lease
from beam_pipeline.format.manifest import Manifest, Overview
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline.request import Request
from beam_pipeline.planning.statistics import ExportedGraph

_RENEWAL_SECONDS = 300
_renewed: dict[str, float] = {}


@dataclass(frozen=True)
class Run:
    request: Request
    name: str  # it holds the lease
    latest: Overview | None = None  # the newest version when the run began
    latest_graph: ExportedGraph | None = None

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def version(self) -> int:
        return self.latest.version + 1 if self.latest else 1

    @property
    def previous(self) -> Overview | None:
        """The version that this one builds on."""
        return None if self.request.rebuild else self.latest

    @property
    def decided_before(self) -> Decisions:
        return self.previous.decided if self.previous else UNDECIDED

    @property
    def lease(self) -> Lease | None:
        return None if self.request.locked or self.request.dry_run else Lease(self.request.output, self.name)

    def committed(self) -> Manifest | None:
        """This run's version, if it has published it already and is only being repeated."""
        current = versions.newest(self.request.output)
        return current if current and (current.run, current.version) == (self.name, self.version) else None

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """Reports progress, which also keeps the lease alive."""
        progress.listener(self.request.launch).advance(stage, done, total)
        if self.lease and time.monotonic() - _renewed.setdefault(self.name, -_RENEWAL_SECONDS) >= _RENEWAL_SECONDS:
            try:
                self.lease.renew()
            except BuildError:
                if not self.committed():
                    raise
            _renewed[self.name] = time.monotonic()

    def expect_work(self, **amounts: int) -> None:
        """Lets a local run start processes in time. `amounts` are those of `progress.Work`."""
        progress.listener(self.request.launch).expect_work(progress.Work(**amounts))

    def count(self, stage: str, **amounts: int) -> None:
        """Adds to Beam counters such as `write_images`."""
        if add_to_counter := self.request.add_to_counter:
            for name, amount in amounts.items():
                add_to_counter(f"{stage}_{name}", amount)

    @contextlib.contextmanager
    def may_refuse(self) -> Iterator[None]:
        """Around a check whose refusal no retry can change. Frees the output at once if it refuses."""
        try:
            yield
        except REFUSALS:
            if self.lease:
                # Not released: a runner retries anyway, and would then report the lost lease in place of the refusal.
                with contextlib.suppress(StorageError):
                    self.lease.expire()
            raise
