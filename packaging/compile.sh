#!/usr/bin/env bash
# The compiler launcher of the Makefile's builds. It runs the compiler, through ccache if that is
# installed, and keeps its messages in OBJECT.log for `make lint`.
set -u

previous=
for argument in "$@"; do
  [[ $previous == -o ]] && object=$argument
  previous=$argument
  # pip puts the source and nanobind in new folders for each build. Reaching them through links
  # gives every build the same paths, which ccache needs.
  if [[ $argument =~ ^(-I)?(/.*/native)$ || $argument =~ ^(-I)?(/.*/nanobind)/include$ ]]; then
    folder=${BASH_REMATCH[2]}
    link=${folder##*/}
    [[ -e $link ]] || ln -s "$folder" . 2>/dev/null # another compile may have just made it
    if [[ $link -ef $folder ]]; then
      set -- "${@/#"$folder"/$link}"
      set -- "${@/#"-I$folder"/-I$link}"
    fi
  fi
done

command -v ccache >/dev/null && set -- ccache "$@"
"$@" 2>"$object.log"
status=$?
cat "$object.log" >&2
exit $status
