"""What many test modules share."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_logs"
PT2TUI = str(Path(sys.executable).with_name("pt2tui"))


def pt2tui(*words, **options):
    """Runs the installed command and returns the finished process."""
    options.setdefault("text", not isinstance(options.get("input"), bytes))
    return subprocess.run([PT2TUI, *map(str, words)], capture_output=True, timeout=600, **options)


def report_json(*paths):
    done = pt2tui("report", "--json", *paths)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
