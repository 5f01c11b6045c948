# ruff: noqa
# fmt: off
from training.datasets import DESCRIPTION_NAME  # FORWARD
from training.datasets import LabelledFile  # FORWARD
from training.datasets import LabelledFolder  # FORWARD
from training.datasets import read_folder  # FORWARD
from training.datasets import read_splits  # FORWARD
from training.datasets import list_images  # FORWARD
