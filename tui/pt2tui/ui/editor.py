"""The command that opens the user's editor at a line."""

import os
import shlex

_WITH_GOTO = ("code", "code-insiders", "codium", "cursor")
_WITH_COLON = ("subl", "zed", "hx", "helix")


def editor_command(path: str, line: int) -> list[str]:
    """`path` is absolute, so no editor takes it for an option, and no shell sees it. Raises ValueError."""
    words = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    name = os.path.basename(words[0])
    if name in _WITH_GOTO:
        return [*words, "--goto", f"{path}:{line}"]
    return [*words, f"{path}:{line}"] if name in _WITH_COLON else [*words, f"+{line}", path]
