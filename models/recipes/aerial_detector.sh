#!/bin/sh
# Makes the aerial detector in WORK/aerial:  aerial_detector.sh DATA WORK
# About 40 minutes on one core.
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} recipes=$(dirname "$0")
export OMP_NUM_THREADS=1

python "$recipes/datasets.py" "$data" "$work"
python "$recipes/aerial_parks.py" "$data" "$work"
treescout train detector "$work/larch" "$work/campo-grande-train" "$work/yellowstone" "$work/parks" \
    --val "$work/larch-jallasvag" --val "$work/campo-grande-val" --steps 6000 --out "$work/aerial.pt"
treescout export "$work/aerial.pt" --out "$work/aerial"
{
    printf '\n## Measured\n\n'
    python "$recipes/../../benchmarks/detector.py" "$work/aerial" \
        "$work/larch-jallasvag" "$work/campo-grande-test" "$work/neon-test"
    echo
    cat "$recipes/aerial_detector.md"
} >>"$work/aerial/README.md"
