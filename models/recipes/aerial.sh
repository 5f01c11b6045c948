#!/bin/sh
# Makes and measures the aerial detector and health network in WORK/aerial:  aerial.sh DATA WORK
# It takes about 75 minutes on one core, and needs `pip install transformers` and this repository's history.
# To bundle them: python bundle_detector.py WORK/aerial aerial && python bundle_health.py WORK/aerial
set -eu
data=${1:?give the data folder} work=${2:?give a new work folder} here=$(dirname "$0")
crops=$work/crops benchmarks=$here/../../benchmarks earlier=$work/models/aerial

python "$here/datasets.py" "$data" "$work"
python "$here/aerial_parks.py" "$work"
python "$here/aerial_woodlands.py" "$data" "$work"
python "$here/aerial_teacher.py" "$work"
for step in labels symptoms health_crops; do
    python "$here/aerial_$step.py" "$data" "$work"
done
python "$here/aerial_health_tests.py" "$data" "$work/test"

# The detector of TreeScout 0.2.0 was trained on a GPU. It is the start, and as teacher it keeps what it knew.
git -C "$here/../.." archive eeb94dc models/aerial | tar -x -C "$work"
python "$here/shares.py" "$work" symptoms=34 graded-campo-grande-train=15 graded-neon-sites-train=6 \
    graded-larch-train=7 graded-yellowstone=3 graded-oil-palm-train=3 graded-treeless=2 graded-parks=8 \
    graded-woodlands=6 graded-huoditang=8 graded-drones=5 graded-conifers=1 graded-neon-tiles=2 |
    tr '\n' '\0' | xargs -0 treescout train detector \
    --val "$work/graded-campo-grande-val" --val "$work/graded-larch-val" --val "$work/graded-oil-palm-val" \
    --start "$earlier" --teacher "$earlier" --teacher-share 0.55 --no-freeze --scale 1.7 --colour 0.9 \
    --class-weight 2 --balance 0.25 --batch 12 --steps 6700 --learning-rate 0.0007 --out "$work/detector.pt"
treescout export "$work/detector.pt" --out "$work/aerial"

# Healthy larches are one in seventeen, and differ little from lightly damaged ones. Real dead crowns are few
# beside the drawn ones.
treescout train health "$crops"/* --val "$work/test/jallasvag" \
    --grade light_damage=damaged --grade high_damage=damaged --grade ground=unrated \
    --repeat "$crops/larch/healthy=3" --repeat "$crops/larch/light_damage=1.1" \
    --repeat "$crops/larch/high_damage=1.3" --repeat "$crops/neon/healthy=3" --repeat "$crops/neon/dead=2.5" \
    --repeat "$crops/neon/high_damage+dead=2" --repeat "$crops/neon/healthy+light_damage+high_damage=2" \
    --repeat "$crops/huoditang/dead=2.5" --repeat "$crops/huoditang/light_damage+high_damage=2" \
    --repeat "$crops/symptoms/dead=1.4" --repeat "$crops/symptoms/high_damage=1.3" \
    --repeat "$crops/drones-green/healthy=1.5" --repeat "$crops/parks-green/healthy=1.5" \
    --favour "$crops/larch/healthy=5" --favour "$crops/larch/high_damage=1.3" \
    --favour "$crops/neon/dead=1.5" --favour "$crops/neon/healthy=2" \
    --disguise 1 --steps 13000 --out "$work/health.pt"
treescout export "$work/health.pt" --out "$work/aerial"

python "$benchmarks/detector.py" "$work/aerial" \
    "$work/larch-jallasvag" "$work/campo-grande-test" "$work/neon-test:0.4" |
    grep -vE 'healthy|damage|dead|mean' >"$work/aerial/measured.md"
for set in jallasvag jallasvag-coarse jallasvag-ground neon neon-red soap-061 campo-grande; do
    python "$benchmarks/health.py" "$work/aerial" "$work/test/$set"
done
python "$benchmarks/sick_crowns.py" "$data/.." "$work/aerial"
