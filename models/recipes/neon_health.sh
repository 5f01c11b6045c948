#!/bin/sh
# Trains and measures alive-or-dead networks on NEON's crops alone:  neon_health.sh DATA WORK
# About 8 minutes on one core.
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} here=$(dirname "$0")

python "$here/neon_health_crops.py" "$data" "$work"
python "$here/aerial_health_tests.py" "$data" "$work/test"
for split in published sites; do
    treescout train health "$work/$split/train" --val "$work/$split/val" --grade Alive=healthy --out "$work/$split.pt"
    treescout export "$work/$split.pt" --out "$work/$split/model"
    python "$here/../../benchmarks/health.py" "$work/$split/model" "$work/$split/test"
done
python "$here/../../benchmarks/health.py" "$work/sites/model" "$work/test/soap-061"
treescout detect "$data/aerial/flight-brighton-beach/images" --model "$work/sites/model" --out "$work/brighton.csv"
