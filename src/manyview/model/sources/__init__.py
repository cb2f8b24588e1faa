"""Sources: one per kind of input. Each reads records, and chooses the encoders for them."""
