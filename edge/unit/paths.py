"""Where an installed unit keeps things."""

from pathlib import Path

CONFIG = Path("/etc/treescout/unit.toml")
LOGS = Path("/var/lib/treescout")
DRIVE = Path("/run/treescout/drive")
"""A marked drive is mounted here for as long as logs are being copied to it."""
