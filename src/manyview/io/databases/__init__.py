"""Read and write tables of SQLite, DuckDB and PostgreSQL through ADBC, which speaks Arrow."""
