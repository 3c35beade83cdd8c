"""Running compiled code so that Ctrl-C stops it, and its errors and printing stay inside."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import redirect_stdout, suppress
from typing import Any

#: Seconds between looks at the work: too short for a person to notice.
POLL = 0.01

#: ECOS and SCS swap the process's Ctrl-C handler for their own, and then swap it back. Two at
#: once would leave one of theirs in place for good.
_HANDLER_LOCK = threading.Lock()


class BackendError(Exception):
    """A back end failed, and left no iterate."""


def run_watched(
    work: Callable[[], Any], stop: Callable[[], None] | None = None, *, keep_handler: bool = False
) -> Any:
    """Do the work in a second thread, so that the main one can hear Ctrl-C and call `stop`.

    `keep_handler` takes the signal back from work that would catch and discard it.
    """
    # No other thread hears signals, and one that outlives the main thread may start no more.
    if threading.current_thread() is not threading.main_thread():
        return _contained(work)
    handler = signal.getsignal(signal.SIGINT)
    future: Future[Any] = Future()
    try:
        # Ctrl-C may come while the thread starts, since the work can hold the interpreter by then.
        threading.Thread(target=_fulfil, args=(future, work)).start()
        while not wait([future], timeout=POLL).done:
            if keep_handler and handler is not None:
                signal.signal(signal.SIGINT, handler)
    except BaseException:
        while not future.cancel() and not wait([future], timeout=POLL).done:
            if stop is not None:
                stop()
        raise
    return future.result()


def run_alone(
    work: Callable[[], Any], stop: Callable[[], None] | None = None, *, keep_handler: bool = False
) -> Any:
    """As `run_watched`, for work that swaps the Ctrl-C handler and prints even when told not to."""

    def muted() -> Any:
        with redirect_stdout(_OtherThreadsOnly(sys.stdout)):
            return work()

    with _HANDLER_LOCK:
        return run_watched(muted, stop, keep_handler=keep_handler)


def repeat_ctrl_c() -> None:
    """Pass on a Ctrl-C that came before the back end began to listen."""
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def forward_ctrl_c() -> None:
    """Give the main thread a Ctrl-C that a back end caught in its place."""
    main = threading.main_thread()
    if sys.platform != "win32" and main.ident is not None:
        signal.pthread_kill(main.ident, signal.SIGINT)  # This wakes it if it is waiting.
    else:
        signal.raise_signal(signal.SIGINT)


def _fulfil(future: Future[Any], work: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(_contained(work))
        except BaseException as error:
            future.set_exception(error)


def _contained(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # A panic in Clarabel's Rust is not an `Exception`.
        raise BackendError(str(error)) from error


class _OtherThreadsOnly:
    """A stream that drops what the thread that made it writes."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        if threading.get_ident() != self._muted and self._stream is not None:
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        if self._stream is not None:
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
