"""Extractors: scikit-learn transformers that turn images and video into Views."""
