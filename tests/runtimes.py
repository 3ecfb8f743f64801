"""Exported models, run by their own engines."""

import duckdb
import numpy as np
import onnxruntime
import pandas as pd

from streamgda.export import to_onnx, to_sql


def in_duckdb(model, data, **options):
    with duckdb.connect() as database:
        database.execute("SET arrow_lossless_conversion = true")
        database.register(options.get("table", "data"), data)
        return database.sql(to_sql(model, **options)).to_arrow_table()


def session_of(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def _fed(column, port):
    """As docs/serving.md says."""
    if port.type == "tensor(string)":
        return column.astype(object).where(column.notna(), "").map(str).to_numpy(object)[:, None]
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
    width = port.shape[1]
    if width > 1:
        column = [np.full(width, np.nan) if cell is None else cell for cell in column]
    dtype = np.float32 if port.type == "tensor(float)" else np.float64
    return np.array(list(column), dtype).reshape(-1, width)


def in_onnxruntime(model, data):
    """The labels and the probabilities, of a frame or an array."""
    session = session_of(to_onnx(model))
    if isinstance(data, np.ndarray):
        return session.run(["label", "probabilities"], {"X": data})
    feeds = {port.name: _fed(data[port.name], port) for port in session.get_inputs()}
    return session.run(["label", "probabilities"], feeds)
