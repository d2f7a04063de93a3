"""Turns what the user named into the files to read, again and again as files come and go."""

import os
import time
from collections.abc import Sequence

from pt2tui.errors import InputError
from pt2tui.logs import runs
from pt2tui.logs.inputs import STDIN
from pt2tui.logs.runs import LogFile, RunFiles
from pt2tui.text import counted


class Finder:
    def __init__(self, paths: Sequence[str], run: int = 1, with_siblings: bool = True) -> None:
        """`run` picks one of the runs in a folder; 1 is the newest."""
        self.paths = list(dict.fromkeys(paths))
        self.run = run
        self._with_siblings = with_siblings
        self.run_count = 1
        self.notices: list[str] = []
        self._peeked: dict[str, LogFile] = {}
        self._grouped: dict[str, tuple[list[str], list[RunFiles]]] = {}

    def files(self) -> list[str]:
        """The paths to read now. Those that the user named are among them even when they are missing."""
        self.notices, self.run_count = [], 1
        found: list[str] = []
        for path in self.paths:
            if path != STDIN and os.path.isdir(path):
                found += self._in_folder(path)
            else:
                found += [path, *self._siblings(path)] if self._with_siblings else [path]
        return list(dict.fromkeys(found))

    def forget(self) -> None:
        """After a file was replaced, what its ends said no longer holds."""
        self._peeked.clear()
        self._grouped.clear()

    def _peek(self, path: str) -> LogFile | None:
        if path in self._peeked:
            return self._peeked[path]
        file = runs.peek(path)
        # A file that has only just appeared may not yet hold what tells its run.
        if file and (file.is_trace or time.time() - file.end > 2):
            self._peeked[path] = file
        return file

    def _siblings(self, path: str) -> list[str]:
        names = runs.sibling_names(path) if path != STDIN and os.path.isfile(path) else []
        main = self._peek(path) if names else None
        if main is None or main.run_id is None:
            return []
        return [name for name in names if (file := self._peek(name)) and file.run_id == main.run_id]

    def _in_folder(self, folder: str) -> list[str]:
        names = runs.names_in(folder)
        known_names, found = self._grouped.get(folder, (None, []))
        if names != known_names or any(name not in self._peeked for name in names):
            # Whether a new stock log joins a run depends on how long the others have gone on.
            for name in [name for name in names if name in self._peeked and not self._peeked[name].run_id]:
                del self._peeked[name]
            found = runs.runs_among(filter(None, map(self._peek, names)))
            self._grouped[folder] = names, found
        if not found:
            return []
        if self.run > len(found):
            raise InputError(f"{folder} holds {counted(len(found), 'run')}, so there is no run {self.run}")
        chosen = found[self.run - 1]
        self.run_count = max(self.run_count, len(found))
        if len(found) > 1:
            which = "the newest" if self.run == 1 else f"run {self.run}"
            started = time.strftime("%b %d %H:%M:%S", time.localtime(chosen.start))
            self.notices.append(f"{folder} holds {len(found)} runs. This is {which}, from {started}; --run picks one")
        return chosen.paths
