#!/bin/sh
# Installs what the Makefile's jobs need and this machine lacks, saying so first.
#
# Usage: install.sh PYTHON_ENV GROUP...
# Groups: compiler, driver, test-tools, linters, python. Python packages go into the environment at PYTHON_ENV.
set -eu

python_env=$1
shift
requirements=$(dirname "$0")/requirements.txt
packages=

has() { command -v "$1" >/dev/null 2>&1; }
has_loader() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null | grep -q 'libOpenCL\.so\.1'; }
has_driver() { [ -e "/etc/OpenCL/vendors/$1.icd" ]; }
want() { packages="$packages $*"; }

for group; do
    case $group in
    compiler)
        has cc || want gcc libc6-dev
        ;;
    driver)
        has_loader || want ocl-icd-libopencl1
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
    python)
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

case " $* " in
*" python "*)
    if ! cmp -s "$requirements" "$python_env/requirements.txt"; then
        echo "Installing NumPy, mypy and ruff into $python_env" >&2
        python3 -m venv "$python_env"
        "$python_env/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
        cp "$requirements" "$python_env/"
    fi
    ;;
esac
