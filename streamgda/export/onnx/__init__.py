"""A model as an ONNX graph, which computes in doubles. Only its modules need the extra `onnx`."""

from streamgda.model.model import Model, solution_of


def to_onnx(model: Model) -> bytes:
    """A graph with the outputs `label` and `probabilities`, which are NaN if it can't score a row.

    A model of an array or of one vector has one input. Otherwise each column is an input. The
    model's `doc_string` says what share of the fitted rows it scores.

    Args:
        model: A model of any kind.
    """
    from streamgda.export.onnx.model import serialised  # noqa: PLC0415

    return serialised(solution_of(model))
