# shellcheck shell=bash
# Set-up that the scripts share. Source it.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages GROUP...: installs what scripts/packages lists for these groups. Without apt it
# lists them, and configure then names any that are really missing.
install_packages() {
    local wanted=() missing=() listed group package
    for group in "$@"; do
        read -ra listed <<<"$(sed -n "s/^$group //p" "$top/scripts/packages" | tr '\n' ' ')"
        wanted+=("${listed[@]}")
    done
    if ! command -v apt-get >/dev/null; then
        echo "This needs your system's equivalents of these Debian packages: ${wanted[*]}" >&2
        return
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        "${missing[@]}" >/dev/null
}

# install_program PROGRAM PACKAGE: one that Debian lacks, from conda-forge into build-tools/, where
# the tests and benchmarks look first. It fails if there is no micromamba.
install_program() {
    local tools=$top/build-tools verb=create
    PATH=$tools/bin:$PATH command -v "$1" >/dev/null && return
    [ ! -d "$tools/conda-meta" ] || verb=install
    echo "Installing $2 with micromamba" >&2
    micromamba "$verb" -q -y -p "$tools" -c conda-forge "$2" >/dev/null
}

# configure_in FOLDER [CONFIGURE-ARGUMENT...]: configures out of tree.
configure_in() {
    local folder=$1
    shift
    [ -x "$top/configure" ] || (cd "$top" && autoreconf -fi)
    if [ -f "$top/config.status" ]; then
        echo "The source folder is configured in place: run \"make distclean\" there first." >&2
        return 1
    fi
    mkdir -p "$folder"
    (cd "$folder" && "$top/configure" --quiet "$@")
}

# build_in FOLDER [CONFIGURE-ARGUMENT...]: the same, and builds.
build_in() {
    configure_in "$@" && make -s -C "$1" -j"$(nproc)"
}
