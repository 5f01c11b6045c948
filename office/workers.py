# ruff: noqa
# fmt: off
from office.batch import cluster_workers  # FORWARD
from office.batch import local_workers  # FORWARD
