#!/bin/sh
# Installs the header, the libraries and the pkg-config file.
#
# Usage: install.sh BUILD_FOLDER PREFIX VERSION
set -eu

here=$(dirname "$0")
shared=libcltailor_capi.so
[ "$(uname)" != Darwin ] || shared=libcltailor_capi.dylib

mkdir -p "$2/include" "$2/lib/pkgconfig"
install -m 644 "$here/include/cltailor.h" "$2/include"
install -m 644 "$1/libcltailor_capi.a" "$1/$shared" "$2/lib"
[ "$(uname)" != Darwin ] || install_name_tool -id "$2/lib/$shared" "$2/lib/$shared"
sed "s/@VERSION@/$3/" "$here/cltailor.pc.in" >"$2/lib/pkgconfig/cltailor.pc"
