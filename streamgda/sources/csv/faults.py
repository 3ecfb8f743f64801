"""Messages for a file that can't be used, each with the likely cause and the option."""

import re
from collections.abc import Sequence

from streamgda.errors import InputError, listing
from streamgda.sources.csv.options import Options, spelt
from streamgda.storage.paths import Location

_LONGEST_CELL = 80  # characters to show
_LONGEST_TITLE = 200  # lines
_RAGGED = re.compile(
    r"Line: (\d+)\nOriginal Line: (.*?)\nExpected Number of Columns: (\d+) Found: (\d+)", re.DOTALL
)


def shown(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…")


def _ragged(location: Location, line: int, text: str, expected: int, found: int) -> InputError:
    if found > expected:
        cause = "Quote any cell that holds the separator, such as a decimal comma."
        if line <= _LONGEST_TITLE:
            cause += f" If the lines above are a title, pass {spelt('skip', line - 1)}."
    elif text.strip():
        cause = (
            "It may be a note, or cut short. Mend it, or fill such lines with missing values: "
            f"{spelt('null_padding', True)}."
        )
    else:
        cause = "It holds only spaces. Remove them."
    return InputError(
        f"{location}: line {line}, {shown(text.strip())}, has "
        f"{'more' if found > expected else 'fewer'} cells than the {expected} of the lines above. "
        f"{cause} To drop such lines, pass {spelt('ignore_errors', True)}."
    )


def unreadable(location: Location, message: str) -> InputError:
    """From one of DuckDB's errors, whose own advice is for other options than these."""
    if re.search("Invalid unicode|'utf-8' codec", message):
        return InputError(
            f"{location} isn't UTF-8 text. Save it as that, or name its encoding: "
            f"{spelt('encoding', 'latin-1')}, or 'utf-16'."
        )
    if ragged := _RAGGED.search(message):
        return _ragged(location, int(ragged[1]), ragged[2], int(ragged[3]), int(ragged[4]))
    if re.search("Error when sniffing|invalid state|unterminated quote", message):
        line = re.search(r"on (Line: \d+)", message)
        where = f", at {line[1].lower().replace(':', '')}" if line else ""
        return InputError(
            f"{location} can't be cut into cells{where}. Check that it is text, and mend any "
            f"stray quote. If it mixes line endings, pass {spelt('strict_mode', False)}; if it "
            "quotes in another way, give its quote or escape."
        )
    without_advice = re.split("Possible|LINE 1", message)[0]
    cause = " ".join(re.sub("Original Line: .*", "", without_advice).split()).rstrip(".")
    return InputError(
        f"{location} can't be read as CSV: {cause}. Check the file, and the CSV options."
    )


def doubtful_header(location: Location, names: Sequence[str], column: str) -> InputError | None:
    """For a file that lacks a column, if that looks like the fault of its first line."""
    lacks = f"{location} has no column {column!r}"
    if len(names) == 1:
        return InputError(
            f"{lacks}: its header is the one cell {shown(names[0])}. Give its separator, as in "
            f"{spelt('sep', ' ')}, or the lines above its header, as in {spelt('skip', 1)}. "
            "If those are plain, look for a stray quote."
        )
    if 2 * sum(bool(re.fullmatch(r"[-+]?[\d.]+", name)) for name in names) >= len(names):
        return InputError(
            f"{lacks}, and its header looks like a row of data: {listing(names)}. If it has no "
            f"header, name its columns, as in {spelt('names', ['x', 'y', column])}."
        )
    return None


def doubtful_dates(column: str, example: str, options: Options) -> InputError:
    return InputError(
        f"The filter tests column {column!r}, which has {shown(example)}: a date that isn't "
        f"YYYY-MM-DD is never guessed. Give its form, as in {spelt('dateformat', '%d/%m/%Y')}, or "
        f"timestampformat for times. To compare text, pass {options.with_type(column, 'VARCHAR')}."
    )
