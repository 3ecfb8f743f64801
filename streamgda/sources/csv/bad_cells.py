"""The message for a cell that doesn't fit its column, with the likely cause and the option."""

import re
from typing import NamedTuple

from streamgda.errors import InputError
from streamgda.sources.csv import lookalikes
from streamgda.sources.csv.faults import shown
from streamgda.sources.csv.kinds import INTEGER, Kind
from streamgda.sources.csv.options import Options, spelt
from streamgda.storage.paths import Location


class BadCell(NamedTuple):
    column: str
    row: int
    text: str

    def _is(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.text.strip()) is not None

    def _as_number(self, options: Options) -> str | None:
        """Advice for a cell that is some way of writing a number."""
        readings = []
        if self._is(lookalikes.DECIMAL_COMMA) and options.decimal_separator != ",":
            readings.append(f"If that is a decimal comma, pass {spelt('decimal_separator', ',')}.")
        if self._is(r"[-+]?\d*\.\d+") and options.decimal_separator == ",":
            readings.append("If that is a decimal point, leave out decimal_separator.")
        if self._is(lookalikes.GROUPED):
            separator = re.sub(r"[-+\d]", "", self.text.strip())[0]
            if separator != options.thousands:
                option = spelt("thousands", separator)
                readings.append(f"If {separator!r} separates thousands, pass {option}.")
        if not readings and self._is(lookalikes.DRESSED_NUMBER):
            return "It seems to have a unit, a currency or an unusual sign. Save plain numbers."
        return " ".join(readings) or None

    def _causes(self, wanted: Kind, options: Options) -> str | None:
        if wanted == INTEGER and self._is(r"[-+]?\d*\.\d+"):
            return f"To allow fractions, pass {options.with_type(self.column, 'DOUBLE')}."
        if self._is(r"[-+]?\d+"):
            return None
        missing = f"If it marks a missing value, pass {options.with_null(self.text)}."
        return self._as_number(options) or missing

    def error(
        self, location: Location, wanted: Kind, options: Options, *, is_feature: bool
    ) -> InputError:
        cell = f"{location}: column {self.column!r}, row {self.row}, is {shown(self.text)}"
        if self.text.strip().lstrip("\ufeff") == self.column:
            return InputError(
                f"{cell}: the header is repeated, as in joined files. Keep them apart."
            )
        remedy = "no feature, exclude it, make it categorical, or" if is_feature else "text,"
        sentences = (
            f"{cell}, which isn't {wanted.noun}.",
            self._causes(wanted, options),
            f"If the column is {remedy} pass {options.with_type(self.column, 'VARCHAR')}.",
        )
        return InputError(" ".join(filter(None, sentences)))
