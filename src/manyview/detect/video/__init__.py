"""The checks of video."""
