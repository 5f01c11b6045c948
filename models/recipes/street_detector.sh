#!/bin/sh
# Makes and measures the street detector in WORK/street:  street_detector.sh DATA WORK
# It needs a GPU for all but the last stage. To bundle it: python bundle_detector.py WORK/street street
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} recipes=$(dirname "$0")

python "$recipes/datasets.py" "$data" "$work"
train() {
    treescout train detector "$work/athens-train" "$work/orchard" --val "$work/athens-val" \
        --view street --no-freeze "$@"
}
# A near tree fills a frame, hence the larger crops.
train --network dinov2 --crop-px 352 --scale 1.5 --batch 16 --steps 439 --learning-rate 0.001 \
    --out "$work/teacher.pt"
train --teacher "$work/teacher.pt" --crop-px 352 --scale 1.5 --batch 32 --steps 3354 --learning-rate 0.002 \
    --out "$work/wide.pt"
# The time that slimming saves is spent on finer pictures, which part the trees of a row.
train --network slim --start "$work/wide.pt" --teacher "$work/wide.pt" --frame-px 480 --crop-px 416 --scale 1.3 \
    --batch 6 --steps 1200 --learning-rate 0.0002 --out "$work/street.pt"
treescout export "$work/street.pt" --out "$work/street"
python "$recipes/../../benchmarks/detector.py" "$work/street" "$work/athens-test" >"$work/street/measured.md"
