"""CSV files. DuckDB finds their dialect and cuts them into cells, which are then typed strictly."""
