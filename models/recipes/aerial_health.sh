#!/bin/sh
# Makes and measures the aerial health model in WORK/model:  aerial_health.sh DATA WORK
# About 25 minutes on one core. To bundle it: python bundle_health.py WORK/model
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} here=$(dirname "$0")
train=$work/train

python "$here/aerial_health_crops.py" "$data" "$work"
python "$here/aerial_health_tests.py" "$data" "$work/test"
# Healthy larches are one in seventeen and differ little from lightly damaged ones. NEON's living trees are
# repeated because a real wood holds far fewer dead trees than the draw would.
treescout train health "$train"/* --val "$work/test/jallasvag" \
    --grade light_damage=damaged --grade high_damage=damaged --grade ground=unrated \
    --repeat "$train/larch/healthy=3.6" --repeat "$train/larch/light_damage=1.2" \
    --repeat "$train/larch/high_damage=1.2" --repeat "$train/neon/healthy=2" \
    --repeat "$train/larch_ground/ground=1.3" \
    --favour "$train/larch/healthy=9" --favour "$train/larch/high_damage=1.3" --favour "$train/neon/dead=3" \
    --disguise 1 --steps 7000 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/model"
for set in jallasvag jallasvag-coarse jallasvag-ground neon neon-red soap-061 campo-grande; do
    python "$here/../../benchmarks/health.py" "$work/model" "$work/test/$set"
done
