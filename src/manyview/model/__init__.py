"""A model: how the input is read, its extractor and its estimator."""
