#!/usr/bin/env bash
# Makes sure that the system has what building feedline needs. With apt, and as root or with a sudo
# that asks for no password, it installs what is missing. Otherwise it stops with the command.
set -euo pipefail
python=${PYTHON:-python3}
compiler=${CXX:-g++}

stop() {
  printf '%s\n' "$@" >&2
  exit 1
}

python_runs() { "$python" -c "$1" 2>/dev/null; }

# Each call names one thing that is missing, and its packages for apt and for dnf.
lacks() {
  missing+=("$1")
  apt+=("${@:2:$#-2}")
  dnf+=("${*: -1}")
}

find_missing() {
  missing=() apt=() dnf=()
  if ! python_runs ''; then
    [[ $python == python3 ]] || stop "PYTHON names $python, which does not run."
    lacks Python python3-dev python3-venv python3-devel
  else
    local name
    name=$(python_runs 'import sys; print("python%d.%d" % sys.version_info[:2])')
    python_runs 'import sys; assert sys.version_info >= (3, 11)' ||
      stop "feedline needs Python 3.11 or later, but $python is $name." \
        "Install a later one, and name it as in: make PYTHON=python3.12 demo"
    python_runs 'import ensurepip' || lacks "Python's venv module" "$name-venv" "$name"
    python_runs 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")' ||
      lacks "Python's headers" "$name-dev" "$name-devel"
  fi
  # The variable may hold flags too, so it is split into words.
  if ! $compiler --version &>/dev/null; then
    [[ $compiler == g++ ]] || stop "CXX names $compiler, which does not run."
    lacks "a C++ compiler" g++ gcc-c++
  fi
  $compiler ${CXXFLAGS:-} -E -x c++ -include stdio.h -include jpeglib.h /dev/null &>/dev/null ||
    lacks "libjpeg-turbo's headers" libjpeg-dev libjpeg-turbo-devel
}

find_missing
((${#missing[@]})) || exit 0

sudo=
[[ $(id -u) == 0 ]] || sudo=sudo
if command -v apt-get >/dev/null; then
  remedy="Run this, and then make again:"$'\n'"  ${sudo:+sudo }apt-get update"
  remedy+=" && ${sudo:+sudo }apt-get install -y ${apt[*]}"
  if [[ ! $sudo ]] || sudo -n true &>/dev/null; then
    echo "Installing the system packages ${apt[*]}."
    # A source that fails to update may not be the one that has these packages.
    $sudo apt-get update -qq || true
    if $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "${apt[@]}" >/dev/null; then
      find_missing
      ((${#missing[@]})) || exit 0
      remedy="Installing the system's packages did not help."
    fi
  fi
elif command -v dnf >/dev/null; then
  remedy="Run this, and then make again:"$'\n'"  ${sudo:+sudo }dnf install -y ${dnf[*]}"
else
  remedy="Install them with your package manager. Debian calls them ${apt[*]}."
fi
stop "feedline cannot be built without:" "${missing[@]/#/  }" "$remedy" \
  "To build without this check, add CHECK_SYSTEM=no to the make command."
