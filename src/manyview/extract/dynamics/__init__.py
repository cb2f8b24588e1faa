"""Sensor logs: what each sensor should read, given the others and the past, and how far it is from that."""

from manyview.extract.dynamics.encoder import Dynamics

__all__ = ["Dynamics"]
