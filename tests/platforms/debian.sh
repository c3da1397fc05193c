# shellcheck shell=bash
# For the scripts of this folder: the cache that all checkouts share, and packages from this machine's Debian
# mirror for any release and processor. Nothing is installed, and apt's own state is not touched.

cache=${HEAPSCAPE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/heapscape-tools}

# usage: debian_apt SUITE ARCHITECTURE APT-GET-ARG...
# ARCHITECTURE is Debian's name for a processor, or "source".
debian_apt() {
    local suite=$1 architecture=$2 state=$cache/apt/$1-$2 kind=deb mirror
    shift 2
    local options=(-qq -o "Dir::State=$state" -o Dir::State::status=/dev/null -o "Dir::Cache=$state"
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o Acquire::Languages=none
        -o "APT::Sandbox::User=$(id -un)")
    if [[ $architecture == source ]]; then
        kind=deb-src
    else
        options+=(-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
    fi
    mkdir -p "$state/lists/partial"
    (
        flock 9
        if [[ -z $(find "$state" -maxdepth 1 -name updated -mtime -1) ]]; then
            # shellcheck disable=SC2016  # apt expands it
            mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | tail -1)
            echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:-http://deb.debian.org/debian} $suite main" \
                >"$state/sources.list"
            apt-get "${options[@]}" --error-on=any update >&2
            touch "$state/updated"
        fi
        apt-get "${options[@]}" "$@"
    ) 9>"$state/lock-file"
}

# usage: debian_extract SUITE ARCHITECTURE FOLDER PACKAGE...
# Unpacks the packages and all that they depend on into FOLDER, as a root with a merged /usr.
debian_extract() {
    local download package part
    download=$(mktemp -d)
    mkdir "$download/partial"
    debian_apt "$1" "$2" install --download-only --yes --no-install-recommends \
        -o "Dir::Cache::archives=$download" "${@:4}" >&2
    for part in bin sbin lib lib64; do
        mkdir -p "$3/usr/$part"
        [[ -e $3/$part ]] || ln -s "usr/$part" "$3/$part"
    done
    for package in "$download"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" |
            tar -x -C "$3" --keep-directory-symlink --exclude=./usr/share/{doc,man,locale}
    done
    rm -r "$download"
}

# usage: debian_source SUITE PACKAGE FOLDER
# Unpacks a package's source, as its authors released it.
debian_source() {
    mkdir -p "$3"
    (cd "$3" && debian_apt "$1" source source --download-only --tar-only "$2" >&2)
    tar -x -C "$3" --strip-components=1 -f "$(find "$3" -maxdepth 1 -name '*.orig.tar.*' ! -name '*.asc')"
}
