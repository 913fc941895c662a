"""A case's wall clock, which leaves out the time that it spent waiting for a core."""

_LONGEST_GAP_SECONDS = 0.25  # of a longer gap between two looks, we cannot say what the case did
_STRETCH = 25  # however busy the host, a case ends within this many times its wall limit


class WallClock:
    """What the time would be on an idle host: the CPU time, and the time in which no thread wanted a core.

    The second is sampled, so it holds for threads and children however short their lives.
    """

    def __init__(self, started: float) -> None:
        self._started = self._looked = started
        self._idle = False
        self._idle_seconds = self._paused_seconds = 0.0

    def note(self, now: float, *, idle: bool, paused: bool = False) -> None:
        """If it has changed since the last look, take that to have happened halfway."""
        gap = max(now - self._looked, 0)
        if paused:
            self._paused_seconds += gap
        else:
            self._idle_seconds += min(gap, _LONGEST_GAP_SECONDS) * (self._idle + idle) / 2
        self._looked, self._idle = now, idle

    def elapsed_seconds(self, now: float) -> float:
        return max(now - self._started - self._paused_seconds, 0)

    def own_seconds(self, now: float, cpu_seconds: float) -> float:
        elapsed = self.elapsed_seconds(now)
        unseen = min(max(now - self._looked, 0), _LONGEST_GAP_SECONDS) * self._idle
        return max(min(elapsed, self._idle_seconds + unseen + cpu_seconds), elapsed / _STRETCH)
