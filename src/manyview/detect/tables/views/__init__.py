"""Check views as wholes: how new each is to a Gaussian process, and whether they go together."""
