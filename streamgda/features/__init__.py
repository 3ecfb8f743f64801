"""The feature map: which columns are inputs, and how they become numbers."""
