"""Runs Python with these arguments, and prints its seconds on the clock and of the processor, and its memory.

A process's peak memory counts its parent's, so the parent must be as small as this.
"""

import os
import subprocess
import sys
import time

serves = sys.argv[1] == "--serves"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy is compiled
started, output = time.perf_counter(), subprocess.PIPE if serves else subprocess.DEVNULL
process = subprocess.Popen([sys.executable, *sys.argv[1 + serves :]], stdout=output)
if serves:
    process.stdout.readline()
    ready = time.perf_counter()
    process.terminate()
_, status, usage = os.wait4(process.pid, 0)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print((ready if serves else time.perf_counter()) - started, usage.ru_utime + usage.ru_stime, megabytes)
sys.exit(bool(status))
