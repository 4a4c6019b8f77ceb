"""Signals that ask the process to end, turned into one exception that lets it tidy up first."""

import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class _Interrupt(KeyboardInterrupt):
    """Unlike its base, it can be referred to weakly."""


class Handler:
    """Raises `KeyboardInterrupt`, unless the last one that it raised is still being dealt with."""

    def __init__(self) -> None:
        #: The signal to answer for. One that ends a process outranks Ctrl-C.
        self.number: int = signal.SIGINT
        self._raised: weakref.ref[_Interrupt] | None = None

    def __call__(self, number: int, _: object) -> None:
        if number != signal.SIGINT:
            self.number = number
        if self._raised is None or self._raised() is None:
            raise self._interrupt()

    def _interrupt(self) -> _Interrupt:
        interrupt = _Interrupt()
        self._raised = weakref.ref(interrupt)
        return interrupt


@contextmanager
def interruptible(*, resend: bool = True) -> Iterator[Handler]:
    """Handle Ctrl-C, SIGTERM and SIGHUP, apart from any that the program handles or ignores.

    With `resend`, SIGTERM and SIGHUP end the process after all once the block is left.
    """
    handler, usual = Handler(), (signal.SIG_DFL, signal.default_int_handler)
    on_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, handler)
        for number in _ENDING
        if on_main and signal.getsignal(number) in usual
    }
    try:
        yield handler
    finally:
        for number, action in before.items():
            signal.signal(number, action)
        if resend and handler.number != signal.SIGINT:
            signal.raise_signal(handler.number)
