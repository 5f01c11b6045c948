"""Delete this file once test_recording.py has moved to tests/edge/sources."""

from tests.edge.sources.conftest import *  # noqa: F403
