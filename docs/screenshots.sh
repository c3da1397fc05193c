#!/usr/bin/env bash
# Makes the screenshots and the tutorial's picture in docs/images. Run ./dev build first.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
heapscape=$root/build/bin/heapscape
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch

"$heapscape" record -o "$scratch/fragment.heapscape" --allocator hsmalloc -- "$root/build/samples/fragment"
"$heapscape" view "$scratch/fragment.heapscape" --screenshot "$root/docs/images/viewer.png" -x 1440 -y 900 --force
"$heapscape" replay "$scratch/fragment.heapscape" --allocator glibc -o "$scratch/glibc.heapscape"
"$heapscape" view "$scratch/fragment.heapscape" "$scratch/glibc.heapscape" --theme light \
    --screenshot "$root/docs/images/two-traces.png" -x 1440 -y 900 --force

"$heapscape" record -o "$scratch/before.heapscape" -- "$root/build/samples/service"
"$heapscape" record -o "$scratch/after.heapscape" -- "$root/build/samples/service" fixed
"$heapscape" graph "$scratch/before.heapscape" "$scratch/after.heapscape" -o "$root/docs/images/tutorial.png" -x 1200 -y 860 --force
