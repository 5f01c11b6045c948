"""The Siamese network that rates a crown's health."""
