"""Pictures with their poses, from recordings."""
