import click

from pt2tui.commands import options
from pt2tui.commands.printing import print_bytes, print_lines, progress, width
from pt2tui.diagnosis.changes import changes
from pt2tui.reports.json import diff_json, encoded
from pt2tui.reports.text import diff_text
from pt2tui.session.load import read


@click.command()
@click.argument("before", type=options.LOG)
@click.argument("after", type=options.LOG)
@options.as_json
@options.strict
def diff(before: str, after: str, as_json: bool, strict: bool) -> None:
    """Say what changed between two runs, and why the cache missed."""
    with progress() as on_progress:
        old, new = (read([path], strict=strict, on_progress=on_progress) for path in (before, after))
    found = changes(old.processes, old.findings, new.processes, new.findings)
    if as_json:
        print_bytes(encoded(diff_json(found)))
    else:
        print_lines(diff_text(found, [old.name, new.name], width()))
