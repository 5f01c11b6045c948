#!/bin/sh
# Makes and measures the street detector and health network in WORK/street:  street.sh DATA WORK
# It takes about 30 minutes on one core, and needs `pip install transformers` and this repository's history.
# To bundle them: python bundle_detector.py WORK/street street && python bundle_health.py WORK/street
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} here=$(dirname "$0")
crops=$work/crops/train benchmarks=$here/../../benchmarks earlier=$work/models/street

for step in datasets street_parks street_health_crops street_scenes; do
    python "$here/$step.py" "$data" "$work"
done

# Most street trees are healthy, so a false alarm costs more than its share of the crops would say.
treescout train health "$crops"/* --val "$work/crops/val/athens" --val "$work/crops/val/parks" --view street \
    --repeat "$crops/athens/healthy=2.2" --repeat "$crops/athens/damaged=1.2" \
    --repeat "$crops/parks/healthy=1.5" --repeat "$crops/parks/damaged=1.5" --repeat "$crops/parks/dead=1.5" \
    --repeat "$crops/orchard/healthy=0.5" --repeat "$crops/orchard/damaged=0.4" \
    --repeat "$crops/planted/damaged=0.5" --repeat "$crops/planted/dead=0.7" \
    --repeat "$crops/recoloured/damaged=0.4" --favour "$crops/athens/healthy=3" --favour "$crops/parks/healthy=2" \
    --disguise 1 --steps 2400 --learning-rate 0.0015 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/street"
python "$benchmarks/health.py" "$work/street" "$work"/crops/test/*
