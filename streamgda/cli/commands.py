"""The subcommands. Each is a thin layer over the function of the same name."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import click

import streamgda as sg
from streamgda import demo as demonstration
from streamgda import text
from streamgda.cli import options as o
from streamgda.cli.export import export
from streamgda.cli.results import checked_output, print_result
from streamgda.data.columns import no_such_column
from streamgda.errors import listing
from streamgda.jobs import merge as merging
from streamgda.jobs.held_out import METRICS
from streamgda.jobs.scored import remarks
from streamgda.jobs.scorer import OUTPUTS
from streamgda.model import stored
from streamgda.model.model import solution_of
from streamgda.storage.gda.container import GDA_FILE
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location
from streamgda.storage.scores import SCORES

_DRIFTED = 3  # an exit code apart from those of failures


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(sg.__version__)
def streamgda() -> None:
    """LDA, QDA, naive Bayes and flexible discriminant analysis on tables of any size.

    A SOURCE is a Parquet or CSV file, folder, glob or URI, or a .npy file whose --label is
    another. A MODEL is a .gda file.
    """


@streamgda.command()
@o.sources
@o.output("the model", required=False)
@o.columns
@o.settings
@click.option(
    "--calibrate/--no-calibrate",
    default=None,
    help="Calibrate the probabilities on rows that are left out. By default, for fda.",
)
@click.option("--landmarks", type=click.IntRange(0), help="For fda; 0 gives the additive model.")
@o.seed
@o.scatter
@click.option("--state", metavar="PATH", help="Keep the statistics here, and go on from them.")
@click.option("--rebuild", is_flag=True, help="Ignore what the state holds.")
@click.option("--expired", is_flag=True, help="Keep the rows of files that have vanished.")
@o.running
@o.as_json
def fit(sources: Sequence[str], output: str | None, as_json: bool, **options: Any) -> None:
    """Fit a model in one pass, or for fda in two."""
    if output is None and options["state"] is None:
        raise click.UsageError("Missing option '-o': the model needs a file to go to.")
    if output is not None:
        checked_output(output, GDA_FILE, options["overwrite"], sources=sources)
    settings = o.take_settings(options)
    model = sg.fit(sources, **settings, **o.job_options(options))
    if output is not None:
        state = options["state"]
        is_state = state is not None and Location.of(state).identity == Location.of(output).identity
        stored.write(
            output, solution_of(model), overwrite=options["overwrite"], keep_paths=is_state
        )
    print_result(model.describe(), model.summary(), as_json)


@streamgda.command()
@o.model_file
@o.sources
@o.output("the scores")
@o.keep
@o.names("--outputs", help=f"Any of {', '.join(OUTPUTS)}. By default the first two.")
@click.option("--top-k", type=int, help="Write the most probable classes, not all probabilities.")
@o.running
@o.as_json
def score(model: str, sources: Sequence[str], output: str, as_json: bool, **options: Any) -> None:
    """Write predictions and probabilities to Parquet."""
    location = Location.of(output)
    Output(location, SCORES).check_spares([Location.of(model)])
    scored = sg.score(sg.Model.load(model), sources, output, **o.job_options(options))
    lines = [text.printable(f"Scored {scored:,} rows to {location}"), *remarks(scored)]
    print_result({**scored.describe(), "output": str(location)}, "\n".join(lines), as_json)


@streamgda.command()
@o.model_file
@click.option("--select", type=int, metavar="K", help="List the best K features, stepwise.")
@o.as_json
def show(model: str, select: int | None, as_json: bool) -> None:
    """Describe a model."""
    if select is None:
        loaded = sg.Model.load(model)
        print_result(loaded.describe(), loaded.summary(), as_json)
    else:
        steps = sg.select_features(sg.Stats.load(model), select)
        print_result(
            steps.to_pylist(), text.arrow_table(steps, ["df_between", "df_within"]), as_json
        )


@streamgda.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@o.output("the model", required=False)
@click.option("--state", metavar="PATH", help="Write the whole statistics here, to go on from.")
@click.option("--subtract", multiple=True, metavar="MODEL", help="Take these rows back out.")
@click.option("--decay", type=float, help="Weigh each MODEL by this, beside the next one.")
@o.names("--features", help="Cut to these features.")
@o.settings
@o.as_json
def merge(
    models: Sequence[str],
    output: str | None,
    overwrite: bool,
    state: str | None,
    subtract: Sequence[str],
    decay: float | None,
    features: list[str] | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Combine the statistics of models, or solve one anew, without reading any rows."""
    if output is None and state is None:
        raise click.UsageError("Missing option '-o': the model needs a file to go to.")
    for path in filter(None, (output, state)):
        checked_output(path, GDA_FILE, overwrite, files=[*models, *subtract])
    settings = o.take_settings(options)
    model = merging.merge(
        models, subtract=subtract, decay=decay, features=features, settings=settings
    )
    if output is not None:
        model.save(output, overwrite=overwrite)
    if state is not None:
        model.stats.save(state, overwrite=overwrite)
    print_result(model.describe(), model.summary(), as_json)


@streamgda.command()
@o.model_file
@o.sources
@o.output("the calibrated model")
@o.label(required=False)
@o.weights
@o.seed
@o.running
@o.as_json
def calibrate(
    model: str, sources: Sequence[str], output: str, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Fit a model's probabilities to rows that it hasn't seen."""
    checked_output(output, GDA_FILE, overwrite, files=[model], sources=sources)
    calibrated = sg.calibrate(sg.Model.load(model), sources, **o.job_options(options))
    calibrated.save(output, overwrite=overwrite)
    print_result(calibrated.describe(), calibrated.summary(), as_json)


_positive = click.option(
    "--positive", metavar="CLASS", help="Of two classes; by default True or 1, or else the rarer."
)


@streamgda.command()
@o.model_file
@o.sources
@o.label(required=False)
@o.weights
@_positive
@o.running
@o.as_json
def evaluate(model: str, sources: Sequence[str], as_json: bool, **options: Any) -> None:
    """Measure a model on labelled rows."""
    result = sg.evaluate(sg.Model.load(model), sources, **o.job_options(options))
    print_result(result.describe(), repr(result), as_json)


@streamgda.command()
@o.model_file
@o.sources
@click.option(
    "--limit",
    type=click.FloatRange(0),
    default=1.0,
    show_default=True,
    help=f"Exit with {_DRIFTED} if a column's severity is over this.",
)
@o.names("--ignore", help="Columns that may change.")
@o.running
@o.as_json
def compare(
    model: str,
    sources: Sequence[str],
    limit: float,
    ignore: list[str] | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Check that new rows look like the fitted ones. It needs no label."""
    if math.isnan(limit):
        raise click.BadParameter("it must be a number.", param_hint="--limit")
    table = sg.compare(sg.Model.load(model), sources, **o.job_options(options))
    severities = {line["column"]: line["severity"] for line in table.to_pylist()}
    for name in ignore or ():
        if name not in severities:
            raise no_such_column(name, severities, "The model")
    over = [name for name, own in severities.items() if own > limit and name not in (ignore or ())]
    print_result(table.to_pylist(), text.arrow_table(table), as_json)
    if over:
        click.echo(text.printable(f"Over the limit of {limit:g}: {listing(over)}."), err=True)
        sys.exit(_DRIFTED)


@streamgda.command()
@o.sources
@o.output("the best model", required=False)
@o.columns
@click.option("--folds", default=5, show_default=True)
@click.option("--groups", metavar="COLUMN", help="Equal values share a fold.")
@o.seed
@o.grid
@click.option("--metric", type=click.Choice(METRICS), default=METRICS[0], show_default=True)
@click.option(
    "--calibrate/--no-calibrate", default=True, help="Calibrate each candidate, as by default."
)
@o.running
@o.as_json
def tune(
    sources: Sequence[str], output: str | None, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Cross-validate a grid of models in two passes."""
    if output is not None:
        checked_output(output, GDA_FILE, overwrite, sources=sources)
    result = sg.tune(sources, **o.job_options(options))
    if output is not None:
        result.best.save(output, overwrite=overwrite)
    print_result(result.describe(), repr(result), as_json)


@streamgda.command()
@o.model_file
@click.argument("sources", nargs=-1, metavar="[SOURCE...]")
@o.label(required=False)
@_positive
@o.output("the page")
@o.running
def report(
    model: str, sources: Sequence[str], output: str, overwrite: bool, **options: Any
) -> None:
    """Draw a model on one HTML page, with how it does on a SOURCE."""
    if options["positive"] is not None and not sources:
        raise click.UsageError("--positive is about how the model does on a SOURCE. Name one.")
    with o.needing("plot"):
        from streamgda.report.page import PAGE, to_html  # noqa: PLC0415

    page = checked_output(output, PAGE, overwrite, files=[model], sources=sources)
    loaded = sg.Model.load(model)
    evaluation = sg.evaluate(loaded, sources, **o.job_options(options)) if sources else None
    page.write_text(to_html(loaded, evaluation))
    click.echo(text.printable(f"Wrote {page.location}"))


streamgda.add_command(export)


@streamgda.command()
@click.option("--rows", type=click.IntRange(1000), default=3_000_000, show_default=True)
@o.as_json
def demo(rows: int, as_json: bool) -> None:
    """Fit and score generated data, and check the results."""
    figures = demonstration.run(
        rows, (lambda line: None) if as_json else click.echo, sys.stderr.isatty()
    )
    if as_json:
        print_result(figures, "", as_json)
