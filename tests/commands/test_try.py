"""`pt2tui try`, on real jobs. tests/trials has the choices that it makes."""

import json
import os
import signal
import subprocess
import sys

import pytest

from pt2tui import load
from tests.support import PT2TUI, pt2tui, python_file, traced, wait_for

pytestmark = pytest.mark.torch
PRINTING = """
    import torch

    @torch.compile
    def step(x):
        print("step")
        return x.sin() + 1
"""


def tried(folder, source, *options, launcher=(sys.executable,)):
    return pt2tui("try", *options, "--", *launcher, python_file(folder, source), cwd=folder)


def test_the_lines_work_in_a_plain_run_and_the_rest_is_reported(tmp_path):
    source = """
        import torch

        @torch.compile(backend="eager")
        def step(x):
            print("step")
            y = x.sin() * x.sum().item()
            torch.relu_(y)
            return x if x.mean() > 0 else -x

        for _ in range(2):
            step(torch.ones(2))
    """
    done = tried(tmp_path, source, "-o", "settings.py")
    assert done.returncode == 0, done.stderr
    assert "up to 6 times, with all its side effects" in done.stderr.splitlines()[0]
    lines = (tmp_path / "settings.py").read_text()
    assert lines in done.stdout and "# Caution" in lines
    assert "Left, for a change of code: 1 warning" in done.stdout and "can check the setting" not in done.stdout
    first, best = done.stdout.split()[-2:]
    assert "Gone: 2 warnings" in pt2tui("diff", first, best, cwd=tmp_path).stdout
    assert sum(path.is_dir() for path in (tmp_path / first).parent.iterdir()) == 2
    traced(tmp_path, lines + (tmp_path / "job.py").read_text())
    assert [each.location.text for each in load(tmp_path / "run.log").findings] == ["return x if x.mean() > 0 else -x"]


def test_a_setting_that_breaks_the_job_is_not_kept(tmp_path):
    source = PRINTING + "\n    step(torch.ones(2))\n    assert not torch._dynamo.config.reorderable_logging_functions\n"
    result = json.loads(tried(tmp_path, source, "--json", "-o", "settings.py").stdout)
    (trial,) = result["trials"]
    assert (result["snippet"], trial["outcome"]) == (None, "failed")
    assert "AssertionError" in (tmp_path / trial["output"]).read_text()
    assert result["before"] == result["after"] and not (tmp_path / "settings.py").exists()
    (left,) = result["findings"]
    assert "is_compiling" in left["fix"] and "reorderable_logging_functions" not in left["fix"]


def test_endless_ranks_are_stopped_and_compared_over_the_same_work(tmp_path):
    """The job tells us when its time is up, so that the test assumes no speed."""
    from pt2tui.trials.runner import Runner
    from pt2tui.trials.search import Search

    source = PRINTING + "\n    import time\n    while True:\n        step(torch.ones(2))\n        time.sleep(0.05)\n"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    runner = Runner([*torchrun, "--nproc-per-node=2", str(python_file(tmp_path, source))], str(tmp_path), 300)

    def stop_when_both_have_run(elapsed):
        folder = tmp_path / f"run-{runner.count}"
        if sum(log.read_bytes().count(b"pt2tui.profile") > 1 for log in folder.glob("*.log")) == 2:
            runner.seconds = elapsed

    search = Search(runner.run((), stop_when_both_have_run))
    runner.seconds, (plan,) = 300, search.plans()
    assert search.add(plan, runner.run(plan.settings, stop_when_both_have_run)).verdict.result == "kept"
    assert search.best.status is None and len(search.horizon) == 2 and min(search.horizon.values()) > 0
    assert not search.best.findings and not load(search.best.log).live


def test_ctrl_c_stops_the_job_and_prints_what_is_known(tmp_path):
    wait = (
        "\n    import os, time\n    step(torch.ones(2))\n    if torch._dynamo.config.reorderable_logging_functions:\n"
    )
    wait += "        open('pid', 'w').write(str(os.getpid()))\n        time.sleep(600)\n"
    command = [PT2TUI, "try", sys.executable, python_file(tmp_path, PRINTING + wait)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as trying:
        pid = int(wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text(), 300))
        trying.send_signal(signal.SIGINT)
        output, _ = trying.communicate(timeout=120)
    assert trying.returncode == -signal.SIGINT
    assert "Not tried, because it was interrupted" in output and "Graph break" in output
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_it_overwrites_no_file_of_the_users(tmp_path):
    done = tried(tmp_path, "open('ran', 'w')", "-o", "job.py")
    assert (done.returncode, "stays as it is" in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["job.py"]


def test_a_job_that_compiles_nothing_shows_its_output(tmp_path):
    done = tried(tmp_path, "import no_such_module")
    assert done.returncode == 2
    assert "No module named" in done.stderr and "exits with 1, and compiled nothing" in done.stderr
    stopped = tried(tmp_path, "import time; time.sleep(600)", "--seconds", "0.1")
    assert stopped.returncode == 2 and "was stopped, and compiled nothing" in stopped.stderr
