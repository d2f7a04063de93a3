"""A job whose output is kept for the screen, because the screen has the terminal."""

import contextlib
import os
import pty
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable

from pt2tui.launch.job import Job
from pt2tui.logs.console.lines import cleaned

_MOST_LINES = 100_000
_LONGEST_LINE = 1 << 16
_PATIENCE_SECONDS = 10


class CapturedJob:
    def __init__(self, job: Job) -> None:
        self.on_change: Callable[[], object] = lambda: None  # called on a thread
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._unended = b""
        # A terminal rather than a pipe, so that the job flushes each line as it would in a shell.
        ours, theirs = pty.openpty()
        try:
            self._process = job.start(stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, start_new_session=True)
        finally:
            os.close(theirs)
        self._reader = threading.Thread(target=self._read, args=(ours,), name="pt2tui-output", daemon=True)
        self._reader.start()
        threading.Thread(target=self._await_end, name="pt2tui-job", daemon=True).start()

    @property
    def status(self) -> int | None:
        """None while it runs."""
        return self._process.returncode

    def lines(self) -> list[str]:
        return [*self._lines.copy(), *([_shown(self._unended)] if self._unended else [])]

    def wait(self) -> None:
        self._process.wait()

    def hang_up(self) -> None:
        """The terminal has gone. The job learns of it as it would in a shell."""
        self._signal(signal.SIGHUP)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):  # it has ended by itself
            os.killpg(self._process.pid, number)

    def stop(self) -> int:
        """Ends the job and all that it started, gently at first."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.status is None:
                self._signal(number)
                with contextlib.suppress(subprocess.TimeoutExpired):  # then the next signal follows
                    self._process.wait(_PATIENCE_SECONDS)
        self._reader.join(timeout=1)
        return self._process.wait()

    def _await_end(self) -> None:
        self._process.wait()
        self.on_change()

    def _read(self, descriptor: int) -> None:
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError), open(descriptor, "rb", buffering=0) as output:
            while data := output.read(1 << 16):
                *whole, rest = (self._unended + data).split(b"\n")
                self._lines.extend(map(_shown, whole))
                self._unended = rest[-_LONGEST_LINE:]
                self.on_change()


def _shown(line: bytes) -> str:
    return cleaned(line.decode(errors="replace"))
