#!/usr/bin/env bash
# Finds or installs what the Makefile needs, and runs commands with it on the PATH.
#
#   toolchain.sh install [clang|lint|python]   the build's tools, and these too
#   toolchain.sh configure[-clang] FLAGS...    CMake, for this LLVM
#   toolchain.sh run COMMAND...
#
# LLVM 22 is the one that $LLVM names, else Debian's.
set -euo pipefail

debian=/usr/lib/llvm-22

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
has() { command -v "$1" >/dev/null; }

find_llvm() {
  if [ -n "${LLVM:-}" ]; then
    [ -d "$LLVM/lib/cmake/mlir" ] || die "LLVM=$LLVM has no lib/cmake/mlir"
    llvm=$(cd "$LLVM" && pwd)
  else
    llvm=$debian
  fi
  PATH=$llvm/bin:$llvm/libexec/llvm:$PATH
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_offers() {
  has apt-get || return 1
  [ "$(id -u)" = 0 ] || has sudo || return 1
  if [ -z "${updated:-}" ]; then
    say "Updating apt's lists, to install: $*"
    as_root apt-get update -qq || say "apt-get update failed; trying the lists as they are"
    updated=1
  fi
  apt-get install --simulate --no-install-recommends "$@" >/dev/null 2>&1
}

apt_install() {
  say "Installing with apt: $*"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" \
    >/dev/null
}

missing=()
need() { missing+=("$@"); }

need_llvm_part() {
  [ -z "${LLVM:-}" ] || die "LLVM=$LLVM lacks $1"
  need "${@:2}"
}

list_missing() {
  if ! [ -d "$llvm/lib/cmake/mlir" ] || ! has ld.lld || ! has mlir-tblgen ||
    ! [ -d "$llvm/lib/cmake/llvm" ] || ! has FileCheck; then
    need_llvm_part "ld.lld, mlir-tblgen or FileCheck" \
      libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools lld-22 zlib1g-dev libzstd-dev
  fi
  has "${CXX:-c++}" || need gcc g++
  has cmake || need cmake
  has ninja || need ninja-build
  python3 -c 'import os, sysconfig as s; os.stat(s.get_path("include") + "/Python.h")' 2>/dev/null ||
    need python3-dev
  case ${1:-} in
  clang)
    [ -x "$llvm/bin/clang" ] && compgen -G "$llvm/lib/clang/22/lib/*/libclang_rt.fuzzer*" >/dev/null ||
      need_llvm_part "clang or compiler-rt" clang-22 libclang-rt-22-dev
    ;;
  lint)
    [ -x "$llvm/bin/clang-tidy" ] && [ -x "$llvm/bin/clang-format" ] ||
      need_llvm_part "clang-tidy or clang-format" clang-tidy-22 clang-format-22
    ;;
  python)
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
      need python3 python3-venv
    ;;
  esac
}

install() {
  list_missing "$@"
  [ ${#missing[@]} -gt 0 ] || return 0
  apt_offers "${missing[@]}" ||
    die "apt cannot install ${missing[*]}. Install the like yourself;" \
      "for an LLVM 22 with MLIR and lld, then run: make LLVM=/path"
  apt_install "${missing[@]}"
}

configure() {
  local launcher=()
  has ccache && launcher=(-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  cmake -G Ninja -DMLIR_DIR="$llvm/lib/cmake/mlir" -DLLVM_DIR="$llvm/lib/cmake/llvm" \
    "${launcher[@]}" "$@"
}

find_llvm
action=${1:-}
shift || true
case $action in
install) install "$@" ;;
configure) configure "$@" ;;
configure-clang) CC=$llvm/bin/clang CXX=$llvm/bin/clang++ configure "$@" ;;
run) exec "$@" ;;
*) die "usage: $0 install|configure|configure-clang|run ..." ;;
esac
