"""The names that people give to classes and sites, which they seldom spell the same way twice."""

import re

from edge.telemetry.table import folded


def plain(name: str) -> str:
    """Names that differ only in letter case, spacing, hyphens or a last full stop are one name."""
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)|(?<=\w)\.$", "", folded(name))
