#!/usr/bin/env bash
# Repeats the experiments of experiments.md: prints their tables and redraws their pictures.
# Usage: docs/experiments.sh [EXPERIMENT...], after `./dev build`.
set -euo pipefail

docs=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=${HEAPSCAPE_BUILD:-$docs/../build}
samples=$build/samples
scratch=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch/cache

peers=(glibc jemalloc tcmalloc mimalloc hsmalloc hsslab)

library() {
    case $1 in
    glibc) ;;
    jemalloc | mimalloc) echo "lib$1.so.2" ;;
    tcmalloc) echo libtcmalloc_minimal.so.4 ;;
    *) echo "$build/lib/lib$1.so" ;;
    esac
}

# record NAME ALLOCATOR SAMPLE ARG...
record() {
    "$build/bin/heapscape" record --force -o "$scratch/$1.heapscape" --allocator "$2" -- "$samples/$3" "${@:4}" >/dev/null
}

# draw PICTURE TRACE... [OPTION...]
draw() {
    mkdir -p "$docs/images"
    (cd "$scratch" && "$build/bin/heapscape" graph --force -o "$docs/images/$1.png" "${@:2}")
}

row() {
    local IFS='|'
    echo "|$*|" | sed 's/|/ | /g; s/^ //; s/ $//'
}

heading() {
    echo
    row "$@"
    printf '|---%.0s' "$@"
    echo '|'
}

# The least of three wall times of a sample on an allocator.
seconds() {
    for _ in 1 2 3; do
        /usr/bin/time -f %e env LD_PRELOAD="$(library "$1")" "$samples/$2" "${@:3}" 2>&1 >/dev/null
    done | sort -n | sed -n 1p
}

# The last line of the arena table that one of our allocators prints at exit.
count_maps() {
    HSSLAB_CONF=$3,stats_print:true HSMALLOC_CONF=stats_print:true LD_PRELOAD=$(library "$2") \
        "$samples/groups" 100 1512 2>&1 | awk -v name="$1" '$1 == "all" {
            printf "| %s | %d | %d | %.1f | %.1f |\n", name, $8, $9, ($6 + $7) / 1048576, $7 / 1048576 }'
}

experiment_mmaps() {
    heading allocator mmaps munmaps 'MiB mapped' 'MiB unmapped'
    count_maps 'hsslab, neither cache' hsslab magazines:false,zone_cache:0
    count_maps 'hsslab, magazines only' hsslab zone_cache:0
    count_maps 'hsslab, zone cache only' hsslab magazines:false
    count_maps 'hsslab, both' hsslab ''
    count_maps hsmalloc hsmalloc ''
}

experiment_maps() {
    record hsslab-bare 'HSSLAB_CONF=magazines:false,zone_cache:0 hsslab' groups 12 1512
    record hsslab hsslab groups 12 1512
    record hsmalloc hsmalloc groups 12 1512
    for name in hsslab-bare hsslab hsmalloc; do
        draw "groups-$name" "$name.heapscape" --width 640 --height 560
    done
}

# latencies NAME COMMAND...: the least of three runs, for each round that the command prints.
latencies() {
    for _ in 1 2 3; do "${@:2}"; done | awk -v name="$1" '
        /^round/ && (!(($2 + 0) in least) || $3 < least[$2 + 0]) { least[$2 + 0] = $3 }
        END { print "| " name " | " least[5] " | " least[10] " | " least[15] " | " least[20] " |" }'
}

experiment_cheese() {
    heading 'ns for each allocation' 'round 5' 'round 10' 'round 15' 'round 20'
    for kib in 72 288 1152; do
        latencies "chunk list, $kib KiB chunks" "$samples/chunk-list" "$kib"
    done
    for allocator in hsmalloc hsslab; do
        latencies "$allocator" env LD_PRELOAD="$(library "$allocator")" "$samples/swiss-cheese" 20 10000 5
    done
    record 72-KiB-chunks glibc chunk-list 72
    draw swiss-cheese 72-KiB-chunks.heapscape --pool chunk-list --across time --width 1100 --height 520
}

experiment_locality() {
    heading seconds "${peers[@]}"
    for scatter in 1 64; do
        local times=()
        for allocator in "${peers[@]}"; do times+=("$(seconds "$allocator" grid 1000 25 "$scatter")"); done
        row "neighbours $([[ $scatter == 1 ]] && echo adjacent || echo scattered)" "${times[@]}"
    done
    record adjacent hsmalloc grid 400 1 1
    record scattered hsmalloc grid 400 1 64
    draw grid adjacent.heapscape scattered.heapscape --width 1280 --height 520
}

experiment_pool() {
    record glibc glibc abandoned-pool 50000
    record hsmalloc hsmalloc abandoned-pool 50000
    draw abandoned-pool glibc.heapscape hsmalloc.heapscape --width 1280 --height 600
}

# start_mariadb WRAPPER...: a private server, reached only through a socket in the scratch folder.
start_mariadb() {
    "$@" mariadbd --no-defaults --user="$(id -un)" --datadir="$scratch/data" \
        --socket="$scratch/socket" --skip-networking --skip-grant-tables --log-error="$scratch/log" 2>/dev/null &
    server=$!
    until mariadb --no-defaults --socket="$scratch/socket" -e 'CREATE DATABASE IF NOT EXISTS sbtest' 2>/dev/null; do
        kill -0 "$server" 2>/dev/null || { server= && cat "$scratch/log" >&2 && exit 1; }
        sleep 0.2
    done
}

stop_mariadb() {
    mariadb --no-defaults --socket="$scratch/socket" -e SHUTDOWN
    wait "$server"
    server=
}

oltp() { sysbench oltp_read_only --mysql-socket="$scratch/socket" --table-size=50000 "$@"; }

prepare_mariadb() {
    [[ ! -d $scratch/data ]] || return 0
    PATH=$PATH:/usr/sbin
    if ! command -v mariadbd >/dev/null || ! command -v sysbench >/dev/null; then
        echo "experiments.sh: this experiment needs the packages mariadb-server and sysbench" >&2
        exit 1
    fi
    mariadb-install-db --no-defaults --user="$(id -un)" --datadir="$scratch/data" >/dev/null
    start_mariadb env
    oltp prepare >/dev/null
    stop_mariadb
}

experiment_server() {
    prepare_mariadb
    start_mariadb "$build/bin/heapscape" record -o "$scratch/mariadb.heapscape" --allocator hsmalloc --
    for threads in 1 2 8 32; do oltp --threads="$threads" --time=0 --events=400 run >/dev/null; done
    stop_mariadb
    draw mariadb mariadb.heapscape --width 1280 --height 760
}

experiment_mariadb() {
    prepare_mariadb
    heading 'transactions a second' '1 thread' '2 threads' '8 threads' '32 threads' 'peak resident MiB'
    for allocator in "${peers[@]}"; do
        local rates=()
        start_mariadb env LD_PRELOAD="$(library "$allocator")"
        oltp --time=1 run >/dev/null
        for threads in 1 2 8 32; do
            rates+=("$(oltp --threads="$threads" --time=4 run | awk -F '[(.]' '/transactions:/ { print $2 }')")
        done
        row "$allocator" "${rates[@]}" "$(awk '/^VmHWM/ { printf "%.0f", $2 / 1024 }' "/proc/$server/status")"
        stop_mariadb
    done
}

(($#)) || set -- mmaps maps cheese locality pool server mariadb
for name; do
    if ! declare -F "experiment_$name" >/dev/null; then
        echo "experiments.sh: no experiment is called $name; try mmaps, maps, cheese, locality, pool, server or mariadb" >&2
        exit 2
    fi
    "experiment_$name"
done
