"""A command with the tracer in all its Python processes. Stdio, signals and the exit status pass through."""

import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from pt2tui.errors import InputError
from pt2tui_tracer import files, settings

_FORWARDED = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


class CannotStart(InputError):
    """With the exit code that a shell would give."""

    def __init__(self, program: str, error: OSError) -> None:
        is_missing = isinstance(error, FileNotFoundError)
        super().__init__(f"cannot run {program}: {'command not found' if is_missing else error.strerror}")
        self.exit_code = 127 if is_missing else 126


class Job:
    def __init__(self, command: Sequence[str], output: str, verbosity: str = "info", source: bool = True) -> None:
        """Makes room for the log. Raises InputError, before anything has started."""
        self.command, self.output = command, output
        try:
            self._settings = settings.settings_for(output, settings.new_run_id(), verbosity, source)
            self.moved_to = files.prepare(self._settings)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write the log {output}: {getattr(error, 'strerror', None) or error}") from error

    def start(self, **options: Any) -> "subprocess.Popen[bytes]":
        environment = os.environ | settings.variables_for(self._settings, os.environ)
        try:
            # Launchers and `make` hand descriptors down, which must reach the job.
            return subprocess.Popen(self.command, env=environment, close_fds=False, **options)
        except OSError as error:
            raise CannotStart(self.command[0], error) from error

    def run(self) -> int:
        """To its end. A negative status is the signal that ended it."""
        started: list[subprocess.Popen[bytes]] = []
        with _forwarding_signals(started) as early:
            started.append(process := self.start())
            for number in early:
                process.send_signal(number)
            return process.wait()

    def logs(self) -> list[str]:
        try:
            return files.written_by(self._settings)
        except OSError:
            return []  # the job has removed the folder


@contextlib.contextmanager
def _forwarding_signals(started: "list[subprocess.Popen[bytes]]") -> Iterator[list[int]]:
    early: list[int] = []

    def forward(number: int, frame: object) -> None:
        if not started:
            early.append(number)
        # The terminal has already sent these to the job, and a second Ctrl-C would cut its clean-up short.
        elif number not in _FROM_THE_KEYBOARD or not _is_in_the_foreground():
            started[0].send_signal(number)

    # A signal that is ignored, as under nohup, stays so for the job.
    wanted = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, forward) for number in wanted}
    try:
        yield early
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _is_in_the_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False  # there is no terminal


def end_as(status: int) -> NoReturn:
    """Exits as the job did, by the same signal if one ended it."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core dump must not replace the job's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    raise SystemExit(status if status >= 0 else 128 - status)
