"""The checks of sound and vibration."""
