"""Monotonic stream time from header stamps that may be zero, constant or slightly out of order."""

from avision_ros.records import SECOND

MAX_STAMP_REGRESSION = SECOND  # Exclusive. Driver rounding faults step back by less than this.
_NOMINAL_PERIOD = SECOND // 30  # Assumed between frames whose stamps do not advance.


class StreamClock:
    """Distinguishes a restarted stream, such as a looped bag, from stamp jitter.

    A stream restarts when a stamp is `MAX_STAMP_REGRESSION` or more behind the newest one, or
    returns to exactly the first one.

    Attributes
    ----------
    time : int
        Nanoseconds since the last restart. It increases at every frame.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Treat the next stamp as the start of a new stream."""
        self.time = self._time_at_newest = self._first_stamp = 0
        self._newest_stamp: int | None = None

    def advance_to(self, stamp: int) -> bool:
        """Update `time` for the next frame.

        Parameters
        ----------
        stamp : int
            The frame's stamp in nanoseconds.

        Returns
        -------
        bool
            True if the frame continues the stream; False for the first frame and at a restart.
        """
        newest = self._newest_stamp
        if newest is None or self._is_restart(stamp, newest):
            self.reset()
            self._first_stamp = self._newest_stamp = stamp
            return False
        if stamp > newest:
            step = stamp - newest
            self.time = max(self._time_at_newest + step, self.time + min(step, _NOMINAL_PERIOD))
            self._newest_stamp, self._time_at_newest = stamp, self.time
        else:
            self.time += _NOMINAL_PERIOD
        return True

    def _is_restart(self, stamp: int, newest: int) -> bool:
        return stamp < newest and (
            newest - stamp >= MAX_STAMP_REGRESSION or stamp == self._first_stamp
        )
