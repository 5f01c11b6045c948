"""File plumbing that every part shares: tables, TOML, GIS layers and atomic writes."""
