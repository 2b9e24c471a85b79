memory: 1GiB  # for embedded DuckDB; larger work spills to disk
