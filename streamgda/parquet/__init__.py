"""Finding Parquet files, checking their footers, reading them in bounded memory, and writing."""
