import click

from pt2tui.commands import options
from pt2tui.commands.printing import print_bytes, print_lines, progress, width
from pt2tui.reports.json import encoded, report_json
from pt2tui.reports.text import report_text
from pt2tui.session.summary import summarize


@click.command()
@options.paths
@options.as_json
@click.option("--markdown", is_flag=True, help="Print a summary to paste in a bug report.")
@click.option("--sarif", is_flag=True, help="Print SARIF 2.1.0, for editors and code scanning.")
@click.option("--skipped", is_flag=True, help="List the damaged records, with their line numbers.")
@options.strict
@options.run
def report(
    paths: tuple[str, ...], as_json: bool, markdown: bool, sarif: bool, skipped: bool, strict: bool, run: int
) -> None:
    """Print the findings of a log, worst first."""
    if as_json + markdown + sarif > 1:
        raise click.UsageError("choose one of --json, --markdown and --sarif")
    with progress() as on_progress:
        summary = summarize(paths, strict=strict, run=run, on_progress=on_progress)
    if as_json:
        print_bytes(encoded(report_json(summary)))
    elif sarif:
        from pt2tui.reports.sarif import sarif_report

        print_bytes(encoded(sarif_report(summary.findings)))
    elif markdown:
        from pt2tui.reports.markdown import report_markdown

        print_lines(report_markdown(summary))
    else:
        print_lines(report_text(summary, width(), skipped))
