"""Which epoch each pass over a loader reads, and where it starts.

The workers of a PyTorch DataLoader are copies of the loader, in processes that may outlive a pass. So all of this is
in one array of integers, which may lie in shared memory. No lock guards it: the main process writes between passes,
and in a pass each copy writes only its own cell and those that no copy has.
"""

import json
from typing import Any

import numpy as np

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.epochs.planner import Handover, Position

MOST_COPIES = 1024
_EPOCH, _STEP, _SERIES, _IS_FIXED, _SINCE, _CLAIMS = range(6)  # a claim is a count of passes, and the latest's token
_HANDOVER = _CLAIMS + MOST_COPIES  # the cells from here on hold its JSON
CELLS = _HANDOVER + 8192
_TOKENS = 2**32


class Passes:
    def __init__(self, cells: Any, first: Position, is_fixed: bool, epochs_each: int) -> None:
        """`cells` has CELLS zeros of int64. Unless the epoch `is_fixed`, each pass goes on from the one before."""
        self._shared, self._epochs_each = cells, epochs_each
        self.go_to(first)
        self._cells[_IS_FIXED] = is_fixed

    @property
    def upcoming(self) -> Position:
        return self._position(self.count)

    @property
    def series(self) -> int:
        return int(self._cells[_SERIES])

    @property
    def is_fixed(self) -> bool:
        return bool(self._cells[_IS_FIXED])

    @property
    def count(self) -> int:
        return int(self._cells[_CLAIMS:].max()) // _TOKENS

    @property
    def is_with_copies(self) -> bool:
        """Whether copies have made the latest pass, so that only they know how far it got."""
        latest = int(self._cells[_CLAIMS:].max())
        return latest % _TOKENS != 0 and latest // _TOKENS > self._cells[_SINCE]

    def go_to(self, position: Position) -> None:
        self._cells[[_EPOCH, _STEP, _SERIES, _SINCE]] = *position, self.count

    def hand_over(self, handover: Handover | None) -> None:
        if len(text := json.dumps(handover.to_json()) if handover else "") > self._text.itemsize:
            raise UsageError("This epoch has been resumed too often. Start it anew with set_epoch().")
        self._text[0] = text

    @property
    def handover(self) -> Handover | None:
        """Of the latest state that was loaded."""
        return Handover.from_json(json.loads(text)) if (text := self._text[0]) else None

    def handover_at(self, start: Position) -> Handover | None:
        """Takes a result of `upcoming` or `join`. Only a pass that was resumed starts within an epoch there."""
        return handover if (handover := self.handover) and handover.holds_at(start) else None

    def fix(self, epoch: int) -> None:
        """A position in that epoch, which no pass has yet resumed from, stays."""
        upcoming = self.upcoming
        self.go_to(upcoming if upcoming.epoch == epoch and upcoming.step else Position(epoch, 0, 0))
        self._cells[_IS_FIXED] = True

    def count_one(self) -> None:
        self._cells[_CLAIMS] = (self.count + 1) * _TOKENS

    def join(self, copy: int, copies: int, token: int) -> Position:
        """Counts a pass once for all the copies that give this token, whichever comes first."""
        claims, token = self._cells[_CLAIMS:].tolist(), token % (_TOKENS - 1) + 1
        claim = max((claim for claim in claims if claim % _TOKENS == token), default=claims[copy])
        if claim == claims[copy]:  # a token comes again where the program seeds PyTorch alike before each pass
            claim = (max(claims) // _TOKENS + 1) * _TOKENS + token
        self._cells[_CLAIMS + copy] = claim
        self._cells[_CLAIMS + copies :] = 0
        return self._position(claim // _TOKENS - 1)

    @property
    def _cells(self) -> Any:
        return np.asarray(self._shared)[:_HANDOVER]

    @property
    def _text(self) -> Any:
        return np.asarray(self._shared)[_HANDOVER:].view(f"S{8 * (CELLS - _HANDOVER)}")

    def _position(self, number: int) -> Position:
        epoch, step, series, is_fixed, since = self._cells[:_CLAIMS].tolist()
        if number <= since:
            return Position(epoch, step, series)
        return Position(epoch, 0, 0) if is_fixed else Position(epoch + (number - since) * self._epochs_each, 0, series)
