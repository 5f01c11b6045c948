"""Wording that messages share. It imports nothing, so that `--help` can load it."""


def counted(count: int, noun: str) -> str:
    """Such as "1 tree" or "1,200 trees"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
