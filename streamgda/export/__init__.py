"""Models as JSON parameters or as SQL, to run without this library."""

from streamgda.export.parameters import to_json
from streamgda.export.sql import to_sql

__all__ = ["to_json", "to_sql"]
