"""Share work among processes, or among the workers of a Dask cluster."""

from manyview.lazy import lazy_names

__all__, __getattr__ = lazy_names(__name__, {"jobs": ["extract_on_cluster", "score_on_cluster"]})
