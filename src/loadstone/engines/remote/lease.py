"""The lock on a warehouse that has no locks.

A run creates a table under a name of its own, and has the lease if it then finds no other. Each of its writes names
that table, so a run whose lease was taken away can write no more.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING
from uuid import uuid4

from filelock import Timeout

from loadstone.engines.scratch import sign_of_life
from loadstone.model.errors import EngineError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import BIGINT
from loadstone.sql.text import qualified

if TYPE_CHECKING:
    from loadstone.engines.remote.engine import Remote

PREFIX = f"{SCHEMA}._load_lease_"
PATIENCE = 120.0
"""After so many seconds with no sign of life, a holder on another machine counts as dead."""
_LONGEST_PAUSE = 5.0


def new_holder() -> str:
    return uuid4().hex[:16]


class Lease:
    def __init__(self, engine: "Remote", holder: str) -> None:
        self._engine, self._holder, self._table = engine, holder, PREFIX + holder
        self._alive = sign_of_life(holder)
        self._beats: dict[str, tuple[int, float]] = {}
        """For each rival, the number of its beats, and since when that has been so."""
        self._renewed = 0.0
        self._ended = Event()
        self._heart = Thread(target=self._keep_beating, daemon=True)

    @property
    def is_held(self) -> str:
        """A condition that is true, or else fails its statement."""
        return f"(SELECT count(*) FROM {qualified(self._table)}) >= 0"

    def take(self, on_wait: Callable[[], None]) -> None:
        self._alive.acquire()
        dead: set[str] = set()
        pause = 0.1
        while True:
            self._renewed = time.time()
            self._engine.create_own(self._table, {"beat": BIGINT})
            if (rivals := self._rivals()) <= dead:
                break
            self._engine.drop([self._table])
            while True:
                dead = set(filter(self._is_dead, rivals))
                # Runs that came at the same moment must not try again at the same moment.
                time.sleep(random.uniform(0, pause))
                if dead == rivals:
                    break
                on_wait()
                pause, rivals = min(2 * pause, _LONGEST_PAUSE), self._rivals()
        self._heart.start()
        for rival in rivals:
            self._take_over(rival)

    def confirm(self) -> None:
        """Before a write. This process may have been asleep for longer than its rivals wait."""
        if time.time() - self._renewed > PATIENCE / 2:
            try:
                self._beat()
            except EngineError as error:
                raise EngineError(f"This run lost its lock on the warehouse. Run again. {error}") from error

    def release(self, is_in_doubt: bool) -> None:
        """While a statement may still be running, the lease is left for the next run to take over."""
        self._ended.set()
        if self._heart.is_alive():
            self._heart.join()
        with suppress(EngineError):
            if is_in_doubt:
                self._engine.stop(self._holder)
            self._engine.drop([self._table])
            Path(self._alive.lock_file).unlink(missing_ok=True)
        self._alive.release()

    def _rivals(self) -> set[str]:
        return {name.removeprefix(PREFIX) for name in self._engine.tables() if name.startswith(PREFIX)} - {self._holder}

    def _is_dead(self, rival: str) -> bool:
        sign = sign_of_life(rival)
        if Path(sign.lock_file).exists():
            with suppress(Timeout, PermissionError), sign.acquire(blocking=False):
                return True
        try:
            beats = self._engine.count(qualified(PREFIX + rival))
        except EngineError:
            return False
        if self._beats.get(rival, (-1,))[0] != beats:
            self._beats[rival] = beats, time.monotonic()
        return time.monotonic() - self._beats[rival][1] > PATIENCE

    def _take_over(self, rival: str) -> None:
        self._engine.stop(rival)
        self._engine.drop([PREFIX + rival])
        # If it was only asleep, it may have sent another statement in between.
        self._engine.stop(rival)
        with suppress(OSError):
            Path(sign_of_life(rival).lock_file).unlink()

    def _keep_beating(self) -> None:
        while not self._ended.wait(PATIENCE / 4):
            with suppress(EngineError):
                self._beat()

    def _beat(self) -> None:
        started = time.time()
        self._engine.query(f"INSERT INTO {qualified(self._table)} SELECT 1")
        self._renewed = started
