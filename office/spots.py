# ruff: noqa
# fmt: off
from office.matching import to_ecef as in_space  # FORWARD
