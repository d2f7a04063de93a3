"""Arguments and options that several commands share."""

import click

LOG = click.Path(allow_dash=True, readable=False)

paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=LOG)
strict = click.option("--strict", is_flag=True, help="Treat a damaged record as an error.")
run = click.option(
    "--run", type=click.IntRange(min=1), default=1, metavar="N", help="Which of a folder's runs; 1 is the newest."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
source_root = click.option(
    "--source-root",
    "source_roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Look for source files under this folder.",
)


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    if any("=" not in value[1:] for value in values):
        raise click.BadParameter("it takes OLD=NEW, such as /workspace=/home/me/project")
    return [(old, new) for old, _, new in (value.partition("=") for value in values)]


path_map = click.option(
    "--map", "path_map", multiple=True, metavar="OLD=NEW", callback=_pairs, help="Read source under OLD from NEW."
)
