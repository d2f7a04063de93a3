import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from pt2tui.commands.replay import replay
from pt2tui.commands.report import report
from pt2tui.commands.viewing import has_terminal, view_job
from pt2tui.errors import InputError
from pt2tui.launch.job import Job

_BUNDLE = Path(__file__).resolve().parent.parent / "demo"


@click.command()
@click.pass_context
def demo(context: click.Context) -> None:
    """Trace a bundled program and watch it. Without torch, replay its recording."""
    if importlib.util.find_spec("torch") is None:
        context.invoke(replay, paths=(str(_BUNDLE / "train.log.gz"),), path_map=[])
        return
    with tempfile.TemporaryDirectory(prefix="pt2tui-demo-") as folder:
        job = Job([sys.executable, str(_BUNDLE / "train.py")], os.path.join(folder, "demo.log"))
        if has_terminal():
            view_job(job)
            return
        process = job.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0].decode(errors="replace").strip()
        if process.returncode:
            raise InputError(f"the demo's program failed: {output.rpartition(chr(10))[2]}")
        context.invoke(report, paths=(job.output,))
