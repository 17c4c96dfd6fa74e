#!/bin/sh
# Installs PoCL-Remote, and runs tests/remote in a network namespace of its own.
#
# Usage: test-remote.sh PREFIX
set -eu

prefix=$1
packages="pocl-cpu=7.1 pocl-remote=7.1"

fail() {
    echo "$*" >&2
    exit 1
}

# The first process of the new PID namespace takes every server with it when it ends, however that happens.
confined() {
    unshare --map-root-user --net --pid --fork --kill-child sh -c 'ip link set lo up && "$@"' sh "$@"
}

PATH=$PATH:/usr/sbin:/sbin
confined true || fail "pocld lets anyone in, so it is started only in a network namespace, and none could be made.
That takes Linux, the packages util-linux and iproute2, and either root or permission to make user namespaces."

if [ ! -e "$prefix/installed" ]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) ||
        fail "PoCL-Remote comes from conda-forge: please install micromamba, mamba or conda."
    echo "Installing $packages from conda-forge into $prefix" >&2
    # shellcheck disable=SC2086 # Each word is a package.
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge $packages
    touch "$prefix/installed"
fi

cargo test --locked --test remote --no-run
confined env POCL_REMOTE_PREFIX="$prefix" timeout --foreground 900 \
    cargo test --frozen --test remote -- --ignored --nocapture --test-threads 1
