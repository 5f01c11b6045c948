#!/bin/sh
# Makes the aerial health model in WORK/model:  aerial_health.sh DATA WORK
# About 12 minutes on one core. To bundle it, export WORK/health.pt into models/aerial in place of the old one.
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder}
export OMP_NUM_THREADS=1

python "$(dirname "$0")/aerial_health_crops.py" "$data" "$work"
# Healthy larches are one in seventeen and differ little from lightly damaged ones. NEON's living trees are
# repeated because a real wood holds far fewer dead trees than the draw would.
treescout train health "$work"/train/* --val "$work/val" \
    --grade light_damage=damaged --grade high_damage=damaged \
    --repeat "$work/train/larch/healthy=5" --repeat "$work/train/neon/healthy=2" \
    --steps 3600 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/model"
