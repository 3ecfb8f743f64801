"""Options that several subcommands share, and their conversion to the library's."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from streamgda.errors import InputError
from streamgda.model.settings import CORNERS, SETTING_NAMES
from streamgda.sources.files.copies import COPIES
from streamgda.stats.moments import MODES
from streamgda.stats.rows import MISSING_RULES
from streamgda.text import Json

Command = Callable[..., object]
Decorator = Callable[[Command], Command]
Options = dict[str, Any]  # as click has parsed them
Given = TypeVar("Given")

_QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'"""
_FILTER = re.compile(
    rf"\s*({_QUOTED}|.+?)\s*(<=|>=|!=|==|=|<|>|\snot in\s|\sin\s)\s*(.*?)\s*", re.DOTALL
)
_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]*?)\s*,", re.DOTALL)
_SECOND_TEST = re.compile(r"[<>]|\s(and|or|&+|\|+)\s.*(=|\sin\s)", re.IGNORECASE)


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _parsed(
    parse: Callable[[Given], object],
) -> Callable[[click.Context, click.Parameter, Given], object]:
    """A callback that converts an option if it was given."""

    def callback(context: click.Context, option: click.Parameter, value: Given) -> object:
        try:
            return None if value in (None, ()) else parse(value)
        except (ValueError, OSError, RecursionError) as error:
            raise click.BadParameter(str(error)) from error

    return callback


def _is_quoted(text: str) -> bool:
    return re.fullmatch(_QUOTED, text) is not None


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if _is_quoted(text) else text


def _items(text: str) -> list[str]:
    """What lies between the commas, but for those in quotes. The quotes are kept."""
    items = _ITEM.findall(f"{text},")
    if any(item.startswith('"') and not _is_quoted(item) for item in items):
        raise ValueError(f"{text!r} has a quote that doesn't close before the next comma.")
    return items


def _filter(text: str) -> tuple[str, str, str | list[str]]:
    match = _FILTER.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not COLUMN OPERATOR VALUE, such as 'year >= 2024'.")
    column = _unquoted(match[1])
    test = match[2].strip()
    value = match[3]
    is_list = test.endswith("in")
    if is_list and value[:1] + value[-1:] in ("()", "[]"):
        value = value[1:-1]
    items = _items(value) if is_list else [value]
    if _SECOND_TEST.search(",".join(item for item in items if not _is_quoted(item))):
        raise ValueError(f"{text!r} isn't one test. Repeat --filter, or quote the value.")
    values = [_unquoted(item) for item in items]
    return column, test, values if is_list else values[0]


def _filters(texts: tuple[str, ...]) -> list[tuple[str, str, str | list[str]]]:
    return [_filter(text) for text in texts]


def _json(text: str) -> Json:
    """Given in place, or in a file."""
    if text.lstrip().startswith(("[", "{")):
        return json.loads(text)
    option_files().append(text)
    return json.loads(Path(text).read_text("utf-8-sig"))


def option_files() -> list[str]:
    """The files that this command's options were read from."""
    return click.get_current_context().meta.setdefault("streamgda.option_files", [])


def _csv_value(name: str, text: str) -> Json:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_count = text.removeprefix("-").isdecimal() and not name.startswith("null")
    return json.loads(text) if is_count or (text[1:] and text[0] in "[{") else text


def _csv_options(texts: tuple[str, ...]) -> dict[str, Json]:
    options = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{text!r} is not KEY=VALUE, such as 'sep=;'.")
        if name in options:
            raise ValueError(f"{name} is given twice. Give several values as a list in JSON.")
        options[name] = _csv_value(name, value)
    return options


def _priors(text: str) -> Json:
    if text == "uniform":
        return text
    if text.startswith(("[", "{")):
        return json.loads(text)
    if "=" not in text:
        return [float(item) for item in text.split(",")]
    pairs = (item.rpartition("=") for item in text.split(","))
    return {label.strip(): float(prior) for label, _, prior in pairs}


def _shrinkage(text: str) -> float | str:
    return text if text == "auto" else float(text)


def names(*flags: str, help: str) -> Decorator:
    """An option that takes columns, repeated or with commas between them."""

    def split(texts: tuple[str, ...]) -> list[str]:
        lines = (line for text in texts for line in csv.reader(io.StringIO(text, newline="")))
        return [name for line in lines for name in line]

    return click.option(
        *flags, multiple=True, metavar="COLUMNS", callback=_parsed(split), help=help
    )


def label(required: bool = True) -> Decorator:
    help = (
        "The class of each row." if required else "The class of each row. By default, the model's."
    )
    return click.option("--label", required=required, metavar="COLUMN", help=help)


def output(what: str, required: bool = True) -> Decorator:
    return _together(
        click.option(
            "-o", "--output", required=required, metavar="PATH", help=f"Write {what} here."
        ),
        click.option(
            "--overwrite",
            is_flag=True,
            help="Replace a file that isn't an earlier output of this kind. Never an input.",
        ),
    )


model_file = click.argument("model")
sources = click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
keep = names("--keep", help="Columns to copy to the output.")
seed = click.option("--seed", default=0, help="Another draws other rows and folds.")
weights = click.option("--weights", metavar="COLUMN", help="Row weights, as frequencies.")

running = _together(
    click.option(
        "--filter",
        "filters",
        multiple=True,
        metavar="TEST",
        callback=_parsed(_filters),
        help="Rows to read, such as 'day >= 2024-06-01' or 'site in a,b'. All must hold.",
    ),
    click.option(
        "--copies",
        type=click.Choice(COPIES),
        default="error",
        help="Refuse identical files, skip all but the first, or count each.",
    ),
    click.option(
        "--csv",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parsed(_csv_options),
        help="An option of DuckDB's read_csv, such as 'nullstr=?'. Lists and dicts are JSON.",
    ),
    click.option("--threads", type=click.IntRange(1), help="By default, all cores."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)

columns = _together(
    label(),
    names("--features", help="By default the numeric columns; for fda, text and times too."),
    names("--exclude", help="Columns to leave out."),
    names("--categorical", help="Columns of levels, or 'auto' for the text columns."),
    click.option("--normalize", is_flag=True, help="Scale each row's numbers to unit length."),
    weights,
    click.option(
        "--missing",
        type=click.Choice(MISSING_RULES),
        default=MISSING_RULES[0],
        help="Use incomplete rows, refuse them, or skip and count them.",
    ),
)

scatter = click.option(
    "--scatter", type=click.Choice(list(MODES)), help="Keep more statistics than this model needs."
)

settings = _together(
    click.option("--kind", type=click.Choice(list(CORNERS)), help="The model; lda by default."),
    click.option(
        "--priors", callback=_parsed(_priors), help="'uniform', '0.3,0.7' or 'ant=0.3,bee=0.7'."
    ),
    click.option("--pooling", type=float, help="From 0 (own covariances) to 1 (one shared)."),
    click.option(
        "--shrinkage", callback=_parsed(_shrinkage), help="From 0 to 1 (diagonal), or 'auto'."
    ),
    click.option("--shrink-to", type=click.Choice(["diagonal", "identity"]), help="The target."),
    click.option("--unbiased", is_flag=True, default=None, help="Divide by n - K, not by n."),
    click.option("--n-components", type=int, help="Classify in so many of Fisher's coordinates."),
    click.option(
        "--costs",
        metavar="JSON",
        callback=_parsed(_json),
        help="costs[true][predicted], or a file.",
    ),
)

grid = click.option(
    "--grid", metavar="JSON", callback=_parsed(_json), help="Such as '{\"shrinkage\": [0, 0.1]}'."
)


def take_settings(options: Options) -> Options:
    """Remove the model's options, and return those that were given."""
    taken = {name: options.pop(name) for name in SETTING_NAMES}
    return {name: value for name, value in taken.items() if value is not None}


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}. Install streamgda with its extra: pip install '.[{extra}]'."
        ) from error


def job_options(options: Options) -> Options:
    """The library's options. A client stays connected until the command ends."""
    options = {**options, "progress": sys.stderr.isatty()}
    if scheduler := options.pop("scheduler"):
        with needing("dask"):
            from distributed import Client  # noqa: PLC0415

        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except ValueError as error:
            raise InputError(f"{scheduler!r} is no scheduler address: {error}.") from error
        options["client"] = click.get_current_context().with_resource(client)
    return options
