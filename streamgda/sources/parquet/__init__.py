"""The Parquet format: its footers, and reading its row groups in bounded memory."""
