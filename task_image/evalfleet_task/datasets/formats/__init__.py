"""Reading rows from a file: JSON, CSV, Excel or Parquet."""
