"""The subcommand that writes a model for another engine."""

import sys

import click

import streamgda as sg
from streamgda import text
from streamgda.cli import options as o
from streamgda.cli.results import checked_output
from streamgda.export.parameters import JSON_FILE, to_json
from streamgda.export.sql.query import SQL_FILE, coverage_of_sql, to_sql
from streamgda.model import stored


def _export_onnx(model: str, output: str | None, overwrite: bool, keep: list[str] | None) -> None:
    if output is None or keep:
        raise click.UsageError("ONNX needs a file to go to, named by '-o', and takes no --keep.")
    with o.needing("onnx"):
        from streamgda.export.onnx.model import ONNX_FILE, gap_plan, serialised  # noqa: PLC0415

    file = checked_output(output, ONNX_FILE, overwrite, files=[model])
    solution = stored.read(model)
    content = serialised(solution)
    with file.open() as stream:
        stream.write(content)
    click.echo(gap_plan(solution).sentence("NaN"))


@click.command()
@o.model_file
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "sql", "onnx"]),
    help="By default, by -o's suffix.",
)
@o.output("it, not to standard output,", required=False)
@click.option("--table", default="data", show_default=True, help="What the SQL reads.")
@o.keep
def export(
    model: str,
    form: str | None,
    output: str | None,
    overwrite: bool,
    table: str,
    keep: list[str] | None,
) -> None:
    """Write a model as JSON parameters, a SQL query or an ONNX graph."""
    form = form or next((f for f in ("sql", "onnx") if (output or "").lower().endswith(f)), "json")
    if form == "onnx":
        _export_onnx(model, output, overwrite, keep)
        return
    as_sql = form == "sql"
    kind = SQL_FILE if as_sql else JSON_FILE
    file = None if output is None else checked_output(output, kind, overwrite, files=[model])
    loaded = sg.Model.load(model)
    exported = to_sql(loaded, table, keep) if as_sql else to_json(loaded)
    if file:
        file.write_text(exported + "\n")
    elif sys.stdout.isatty():
        click.echo("\n".join(map(text.printable, exported.split("\n"))))
    else:
        click.echo(exported, color=True)  # Or click would strip escapes from names.
    if as_sql:
        click.echo(coverage_of_sql(loaded), err=file is None)
