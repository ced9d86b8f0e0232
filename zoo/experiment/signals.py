"""Stopping a run on Ctrl-C or SIGTERM, even while an env hangs."""

import _thread
import math
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from stable_baselines3.common.callbacks import BaseCallback

from zoo.envs.batched import BatchedVecEnv

_GRACE_SECONDS = 5.0
_SECONDS_BETWEEN_NUDGES = 2.0


class EnvHung(BaseException):
    """Raised inside an env that outlasts the grace. An env's `except Exception` cannot hold it."""


class StopOnSignal(BaseCallback):
    """Notes the signal. A batch has a few seconds to end; then it is cut at a step."""

    received: signal.Signals | None = None
    _deadline = math.inf
    _is_nudge = False

    @property
    def is_overdue(self) -> bool:
        return self.received is not None and time.monotonic() > self._deadline

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        self._done, self._nudger = threading.Event(), threading.Thread(target=self._nudge)
        previous = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            self._done.set()
            if self._nudger.is_alive():
                self._nudger.join()
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._is_nudge:
            self._is_nudge = False
            files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
            if BatchedVecEnv.step_wait.__code__.co_filename in files:  # so the model is whole
                raise EnvHung
        elif self.received == number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        elif self.received is None:
            self.received = signal.Signals(number)
            self._deadline = time.monotonic() + _GRACE_SECONDS
            self._nudger.start()

    def _nudge(self) -> None:
        """Only a signal gets the main thread out of a call that does not return."""
        self._done.wait(_GRACE_SECONDS)
        while not self._done.wait(_SECONDS_BETWEEN_NUDGES):
            self._is_nudge = True
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                _thread.interrupt_main()

    def _on_step(self) -> bool:
        return not self.is_overdue
