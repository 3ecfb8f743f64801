"""scikit-learn estimators. docs/scikit-learn.md lists how they differ from its own."""

from streamgda.sklearn.estimators import StreamingLDA, StreamingNB, StreamingQDA
from streamgda.sklearn.flexible import StreamingFDA

__all__ = ["StreamingFDA", "StreamingLDA", "StreamingNB", "StreamingQDA"]
