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
    --grade background=unrated --repeat "$crops/athens/background=0.5" \
    --disguise 1 --steps 2400 --learning-rate 0.0015 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/street"
python "$benchmarks/health.py" "$work/street" "$work"/crops/test/*

# An earlier detector, which knew only Athens and the orchard, is the start. The first stage learns whole and
# bare trees. In the others that detector teaches, which wins back what the first forgets of Athens.
git -C "$here/../.." archive 7e67133 models/street | tar -x -C "$work"
train() {
    treescout train detector "$work/athens-train" "$work/planted" "$work/parks-train" "$work/orchard" "$@" \
        --val "$work/athens-val" --val "$work/parks-val" --no-freeze --crop-px 416 --batch 6
}
train --start "$earlier" --scale 1.4 --steps 1800 --learning-rate 0.0005 --out "$work/first.pt"
train --start "$work/first.pt" --teacher "$earlier" --teacher-share 0.5 --scale 1.3 --steps 1600 \
    --learning-rate 0.0003 --out "$work/second.pt"
train "$work/planted-tall" --start "$work/second.pt" --teacher "$earlier" --teacher-share 0.6 --scale 1.3 \
    --steps 2400 --learning-rate 0.0003 --seed 1 --out "$work/detector.pt"
treescout export "$work/detector.pt" --out "$work/street"
python "$benchmarks/detector.py" "$work/street" "$work/athens-test" "$work/parks-test" >"$work/street/measured.md"
