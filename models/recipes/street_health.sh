#!/bin/sh
# Makes and measures the street health network in WORK/model:  street_health.sh DATA WORK
# About 2 minutes on one core. To bundle it: python bundle_health.py WORK/model --unrated
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} here=$(dirname "$0")

python "$here/street_health_crops.py" "$data" "$work"
treescout train health "$work"/train/* --val "$work/val" --view street \
    --disguise 1 --steps 400 --learning-rate 0.001 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/model"
python "$here/../../benchmarks/health.py" "$work/model" "$work/test"
