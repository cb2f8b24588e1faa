"""All that serves only the files of earlier releases: their conversion, and the scoring code that they still need."""
