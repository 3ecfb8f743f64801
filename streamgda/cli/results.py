"""Where a command's results go: to a file that is checked first, and to the terminal."""

import json
import math
from collections.abc import Sequence

import click

from streamgda.cli import options as o
from streamgda.sources.opening import guard_files
from streamgda.storage.outputs import Output, OutputKind
from streamgda.storage.paths import Location
from streamgda.text import Json


def _finite(value: Json) -> Json:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_result(facts: Json, readable: str, as_json: bool) -> None:
    click.echo(json.dumps(_finite(facts), indent=2) if as_json else readable)


def checked_output(
    path: str,
    kind: OutputKind,
    overwrite: bool,
    *,
    files: Sequence[str] = (),
    sources: Sequence[str] = (),
) -> Output:
    """Refuse a bad destination before the work."""
    output = Output(Location.of(path), kind, overwrite)
    output.check_spares(map(Location.of, [*files, *o.option_files()]))
    guard_files(sources, output)
    output.check()
    return output
