"""Share work among processes, or among the workers of a Dask cluster."""
