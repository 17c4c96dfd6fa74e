#!/bin/sh
# Installs what the Makefile's jobs need and this machine lacks, saying so first.
#
# Usage: install.sh PYTHON_ENV GROUP...
# Groups: compiler, driver, test-tools, linters, python, opencl-peers, python-peers, cuda-peers.
# Python packages go into the environment at PYTHON_ENV.
set -eu

python_env=$1
shift
scripts=$(dirname "$0")
requirements=$scripts/requirements.txt
packages=

has() { command -v "$1" >/dev/null 2>&1; }
has_library() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null | grep -qF "$1"; }
has_driver() { [ -e "/etc/OpenCL/vendors/$1.icd" ]; }
want() { packages="$packages $*"; }

for group; do
    case $group in
    compiler)
        has cc || want gcc libc6-dev
        ;;
    driver)
        has_library libOpenCL.so.1 || want ocl-icd-libopencl1
        has_driver pocl || want pocl-opencl-icd
        ;;
    test-tools)
        has_driver rusticl || want mesa-opencl-icd
        for tool in clang clinfo oclgrind pkg-config valgrind; do
            has $tool || want $tool
        done
        [ -e /usr/include/CL/cl.h ] || want ocl-icd-opencl-dev
        ;;
    linters)
        if ! cargo fmt --version >/dev/null 2>&1 || ! cargo clippy --version >/dev/null 2>&1; then
            echo "Installing rustfmt and clippy with rustup." >&2
            rustup component add rustfmt clippy
        fi
        ;;
    opencl-peers)
        has c++ || want g++
        has_library libclblast.so.1 || want libclblast1
        [ -e /usr/include/boost/compute.hpp ] || want libboost-dev
        [ -e /usr/include/CL/cl.h ] || want ocl-icd-opencl-dev
        ;;
    python | python-peers | cuda-peers)
        python3 -c 'import ensurepip' 2>/dev/null || want python3-venv
        ;;
    *)
        echo "install.sh: unknown group $group" >&2
        exit 2
        ;;
    esac
done

install_packages() {
    has apt-get || return
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "Installing with ${sudo:+sudo }apt-get:$packages" >&2
    # One unreachable source fails the update, although the others may have all that is needed.
    $sudo apt-get update -qq || true
    # shellcheck disable=SC2086 # Each word is a package.
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
}

if [ -n "$packages" ] && ! install_packages; then
    echo "Could not install these Debian packages; please install them or their like:$packages" >&2
    exit 1
fi

pip_install() { "$python_env/bin/pip" install --quiet --disable-pip-version-check "$@"; }

install_tools() {
    cmp -s "$requirements" "$python_env/requirements.txt" && return
    echo "Installing NumPy, mypy and ruff into $python_env" >&2
    python3 -m venv "$python_env"
    pip_install --requirement "$requirements"
    cp "$requirements" "$python_env/"
}

# Each line of the file is installed alone, so that a peer with no build for this machine does not stop the others.
install_peers() {
    installed=$python_env/installed.txt
    [ -e "$installed" ] || { python3 -m venv "$python_env" && touch "$installed"; }
    grep -v '^#' "$1" | grep -vxFf "$installed" | while read -r pin; do
        echo "Installing $pin into $python_env" >&2
        if pip_install --constraint "$scripts/python-peers.txt" "$pin"; then
            echo "$pin" >>"$installed"
        else
            echo "Could not install $pin; going on without it." >&2
        fi
    done
}

for group; do
    case $group in
    python) install_tools ;;
    python-peers | cuda-peers) install_peers "$scripts/$group.txt" ;;
    esac
done
