#!/bin/sh
# Makes and measures the aerial detector in WORK/aerial:  aerial_detector.sh DATA WORK
# It needs a GPU for all but the last stage. To bundle it: python bundle_detector.py WORK/aerial aerial
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} recipes=$(dirname "$0")

python "$recipes/datasets.py" "$data" "$work"
python "$recipes/aerial_parks.py" "$work"
python "$recipes/aerial_woodlands.py" "$data" "$work"
train() {
    treescout train detector "$work/larch-train" "$work/campo-grande-train" "$work/yellowstone" \
        "$work/huoditang" "$work/parks" "$work/woodlands" \
        --val "$work/campo-grande-val" --val "$work/larch-val" --single-class --no-freeze "$@"
}
train --network dinov2 --batch 32 --steps 1569 --learning-rate 0.001 --out "$work/teacher.pt"
train --teacher "$work/teacher.pt" --batch 64 --steps 4872 --learning-rate 0.003 --out "$work/wide.pt"
train --network slim --start "$work/wide.pt" --teacher "$work/wide.pt" --teacher-share 1 \
    --batch 12 --steps 1500 --learning-rate 0.0001 --out "$work/aerial.pt"
treescout export "$work/aerial.pt" --out "$work/aerial"
python "$recipes/../../benchmarks/detector.py" "$work/aerial" \
    "$work/larch-jallasvag" "$work/campo-grande-test" "$work/neon-test:0.4" >"$work/aerial/measured.md"
