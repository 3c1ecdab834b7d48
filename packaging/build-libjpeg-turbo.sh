#!/usr/bin/env bash
# For cibuildwheel: the manylinux images' own libjpeg-turbo is older than the 2.1 that we need.
set -euo pipefail
version=3.1.0
dnf install -y --enablerepo=powertools nasm
cd "$(mktemp -d)"
curl -fsSL "https://github.com/libjpeg-turbo/libjpeg-turbo/releases/download/$version/libjpeg-turbo-$version.tar.gz" |
  tar xz --strip-components=1
cmake -B build -DCMAKE_INSTALL_PREFIX=/usr/local -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
  -DENABLE_SHARED=OFF -DREQUIRE_SIMD=ON -DWITH_TURBOJPEG=OFF
cmake --build build --parallel --target install
