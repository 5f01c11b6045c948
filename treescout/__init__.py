"""TreeScout."""
