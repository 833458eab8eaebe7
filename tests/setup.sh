# shellcheck shell=bash
# Sourced by examples/run, tests/run and the other scripts that set up a fresh Debian machine.
source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034  # for the scripts that source this
build_dir=${JOBMETER_BUILD:-$source_dir/build}
export PATH=$PATH:/usr/sbin:/sbin
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Those that the build and a virtual node need, and these.
install_packages() {
    local package missing=()
    if ! command -v dpkg-query > /dev/null; then
        echo "This is not Debian, so nothing is installed: docs/installing.md lists what the build needs." >&2
        return
    fi
    for package in g++ cmake ninja-build pkgconf libcap-dev libcli11-dev libeigen3-dev libelf-dev libfmt-dev \
        libhwloc-dev nlohmann-json3-dev libopenmpi-dev openmpi-bin python3 iproute2 "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing the missing packages: ${missing[*]}" >&2
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300)
    as_root "${apt[@]}" update
    as_root "${apt[@]}" install --no-install-recommends "${missing[@]}" > /dev/null
}

# unpack_package PACKAGE FILE    Puts one file of a package into the tests' cache.
unpack_package() {
    local cache=${XDG_CACHE_HOME:-$HOME/.cache}/jobmeter-tests
    [ ! -e "$cache/$2" ] && command -v dpkg-query > /dev/null || return 0
    mkdir -p "$cache"
    (cd "$cache" && { apt-get -qq download "$1" || { as_root apt-get -qq update && apt-get -qq download "$1"; }; })
    dpkg-deb --fsys-tarfile "$cache/$1"_*.deb | tar -x -C "$cache" "./$2"
    rm "$cache/$1"_*.deb
}

# configure FOLDER [CMAKE-OPTION...]
configure() {
    echo "Building in $1, which takes a few minutes the first time." >&2
    CMAKE_GENERATOR=Ninja cmake -S "$source_dir" --log-level=WARNING -B "$@" > /dev/null
}

# build FOLDER TARGET...
build() {
    cmake --build "$1" --parallel "$(nproc)" --target "${@:2}"
}
