import shlex

import click

from pt2tui.errors import InputError
from pt2tui.launch.job import Job, end_as
from pt2tui_tracer.settings import VERBOSITIES


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", default="run.log", type=click.Path(), help="The log, or a FOLDER/. Default: run.log.")
@click.option("--watch", is_flag=True, help="Show the explorer while the job runs.")
@click.option("--verbosity", type=click.Choice(VERBOSITIES), default="info", help="debug adds ONNX exports' graphs.")
@click.option("--no-source", is_flag=True, help="Leave the copies of your source files out of the log.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(output: str, watch: bool, verbosity: str, no_source: bool, command: tuple[str, ...]) -> None:
    """Run COMMAND with the tracer in all its Python processes."""
    job = Job(command, output, verbosity, not no_source)
    if job.moved_to:
        _say([f"pt2tui: the earlier log is now {job.moved_to}"])
    status = _run_watched(job) if watch else job.run()
    try:
        _say(_closing_words(job))
    except KeyboardInterrupt:
        _say(["pt2tui: interrupted while reading the log"])
    end_as(status)


def _run_watched(job: Job) -> int:
    from pt2tui.commands.viewing import has_terminal, view_job

    return view_job(job) if has_terminal() else job.run()


def _closing_words(job: Job) -> list[str]:
    from pt2tui.reports.text import closing_text
    from pt2tui.session.summary import summarize

    if not (logs := job.logs()):
        return ["pt2tui: nothing was compiled or exported, so there is no log."]
    try:
        return list(closing_text(summarize(logs), f"pt2tui {shlex.quote(job.output)}"))
    except InputError as error:
        return [f"pt2tui: {error}"]


def _say(lines: list[str]) -> None:
    from pt2tui.commands.printing import print_aside

    print_aside(lines)
