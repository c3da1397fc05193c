#!/usr/bin/env bash
# Makes the screenshots and the pictures of the tutorial and the causes, in docs/images. Run ./dev test first.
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

# usage: cause NAME PROGRAM events|time
cause() {
    local program=$scratch/${2##*[-/]}
    cp "$root/build/$2" "$program"
    "$heapscape" record -o "$scratch/$1.heapscape" -- "$program"
    "$heapscape" graph "$scratch/$1.heapscape" -o "$root/docs/images/cause-$1.png" --across "$3" -x 900 -y 520 --force
}
cause live-growth tests/case-certificate_leak events
"$heapscape" view "$scratch/live-growth.heapscape" --screenshot "$root/docs/images/what-grew.png" -x 1280 -y 720 --force
cause burst tests/case-backlog time
cause pinned-holes samples/service events
cause heap-top tests/case-top_pin time
cause arena-peaks tests/case-block_cache events
