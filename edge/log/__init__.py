"""The survey log: one SQLite file."""
