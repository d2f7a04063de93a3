import click
import msgspec

from pt2tui.commands import options
from pt2tui.commands.printing import print_bytes, progress
from pt2tui.errors import InputError
from pt2tui.reports.perfetto import perfetto_trace
from pt2tui.session.load import read
from pt2tui.session.snapshot import is_one_of_its_logs


@click.command()
@options.paths
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, allow_dash=True), default="-", help="The file to write."
)
@options.run
def timeline(paths: tuple[str, ...], output: str, run: int) -> None:
    """Write the phases of every compile for ui.perfetto.dev."""
    with progress() as on_progress:
        snapshot = read(paths, run=run, on_progress=on_progress)
    data = msgspec.json.encode(perfetto_trace(snapshot.processes)) + b"\n"
    if output == "-":
        print_bytes(data)
        return
    if is_one_of_its_logs(output, snapshot):
        raise InputError(f"{output} is the log itself. Give -o another name")
    try:
        with open(output, "wb") as file:
            file.write(data)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from error
