"""Models as JSON parameters, SQL or ONNX, to run without this library."""

from streamgda.export.onnx import to_onnx
from streamgda.export.parameters import to_json
from streamgda.export.sql.query import to_sql

__all__ = ["to_json", "to_onnx", "to_sql"]
