"""scikit-learn estimators. docs/scikit-learn.md lists how they differ from its own."""

from streamgda.sklearn.estimators import StreamingLDA, StreamingNB, StreamingQDA

__all__ = ["StreamingLDA", "StreamingNB", "StreamingQDA"]
