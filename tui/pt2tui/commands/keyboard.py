"""Gets the keyboard for the explorer when the log comes through a pipe."""

import os
import select
import termios
import time

_ASK_STATUS = b"\x1b[5n"  # every terminal answers ESC [ 0 n
_ANSWER_SECONDS = 2.0
_READ_SECONDS = 0.1


def free_the_keyboard() -> int:
    """Returns a descriptor for what was piped in, and puts the terminal in its place."""
    if os.isatty(0):
        return 0
    piped, terminal = os.dup(0), os.open("/dev/tty", os.O_RDWR)
    os.dup2(terminal, 0)
    if _is_beside_ssh():
        select.select([piped], [], [])  # until it has sent something, it may be asking for a password
        _end_its_input(terminal)
    os.close(terminal)
    return piped


def _is_beside_ssh() -> bool:
    """In `ssh box tail -F run.log | pt2tui watch -`, ssh reads the terminal too, and would take most of the keys."""
    import shutil
    import subprocess

    if not shutil.which("pgrep"):
        return False
    return subprocess.run(["pgrep", "-g", str(os.getpgrp()), "-x", "ssh"], capture_output=True).returncode == 0


def _end_its_input(terminal: int) -> None:
    """ssh stops reading at an end of file. We cannot type one, so for a moment the terminal's answer counts as one."""
    before, changed = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    changed[3] = changed[3] & ~termios.ECHO | termios.ICANON
    changed[6][termios.VEOF], changed[6][termios.VEOL] = b"\x1b", b"n"
    termios.tcsetattr(terminal, termios.TCSAFLUSH, changed)
    try:
        os.write(terminal, _ASK_STATUS)
        select.select([terminal], [], [], _ANSWER_SECONDS)
        time.sleep(_READ_SECONDS)
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)  # which drops the rest of the answer
