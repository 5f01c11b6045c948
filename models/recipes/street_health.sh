#!/bin/sh
# Makes and measures the street health network in WORK/model:  street_health.sh DATA WORK
# It needs `pip install transformers`. To bundle it: python bundle_health.py WORK/model
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} here=$(dirname "$0")
crops=$work/crops/train

for step in datasets street_parks street_health_crops street_scenes; do
    python "$here/$step.py" "$data" "$work"
done
treescout train health "$crops"/* --val "$work/crops/val/athens" --val "$work/crops/val/parks" --view street \
    --repeat "$crops/athens/healthy=1.6" --repeat "$crops/parks/healthy=1.4" --repeat "$crops/parks/dead=1.5" \
    --repeat "$crops/parks/damaged=1.5" --repeat "$crops/orchard/damaged=0.5" \
    --repeat "$crops/orchard/healthy=0.5" --repeat "$crops/recoloured/damaged=0.5" \
    --repeat "$crops/planted/damaged=0.7" --disguise 1 --steps 1500 --learning-rate 0.0015 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/model"
python "$here/../../benchmarks/health.py" "$work/model" "$work"/crops/test/*
