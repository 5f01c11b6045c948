#!/bin/sh
# Makes the street detector in WORK/street:  street_detector.sh DATA WORK
# About 25 minutes on one core.
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} recipes=$(dirname "$0")
export OMP_NUM_THREADS=1

python "$recipes/datasets.py" "$data" "$work"
# A near tree fills a frame, hence the larger crops; the sets are small, hence the lower rate.
treescout train detector "$work/athens-train" "$work/orchard" --val "$work/athens-val" --view street \
    --crop-px 320 --batch 6 --learning-rate 0.0008 --steps 4000 --out "$work/street.pt"
treescout export "$work/street.pt" --out "$work/street"
{
    printf '\n## Measured\n\n'
    python "$recipes/../../benchmarks/detector.py" "$work/street" "$work/athens-val" "$work/athens-test"
    echo
    cat "$recipes/street_detector.md"
} >>"$work/street/README.md"
