#!/usr/bin/env bash
# The one-command start. Sets opgate up in .opgate/, then runs `opgate ci`, or nox if there are arguments.
# Needs Python 3.10 or newer (PYTHON names one) and a C++ compiler.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
python=${PYTHON:-python3}
tools=.opgate/controller

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
  echo "ci.sh: $python is not Python 3.10 or newer; set PYTHON to one that is" >&2
  exit 2
fi

wanted="$PWD $("$python" --version) $(cat pyproject.toml plugins/*/pyproject.toml | cksum)"
if [[ ! -x $tools/bin/python || "$(cat $tools/stamp 2>/dev/null)" != "$wanted" ]]; then
  echo "installing opgate into $tools" >&2
  editable=(--editable .)
  for plugin in plugins/opgate-*/; do editable+=(--editable "$plugin"); done
  "$python" -m venv --clear $tools >&2 || exit 2
  $tools/bin/python -m pip install --quiet --disable-pip-version-check "${editable[@]}" >&2 || exit 2
  echo "$wanted" > $tools/stamp
fi

if (($#)); then
  exec $tools/bin/nox --script-mode none "$@"
fi
exec $tools/bin/opgate ci
