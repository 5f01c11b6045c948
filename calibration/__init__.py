"""Solvers for the lens, the mount and the clock offset."""
