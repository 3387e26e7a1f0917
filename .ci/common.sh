# What the scripts in this folder share. It assumes Debian or Ubuntu.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Modules are compiled once, when they are first imported. The tests start many processes.
unset PYTHONDONTWRITEBYTECODE
export PIP_COMPILE=false

# Each argument is PROGRAM, or PROGRAM:PACKAGE where the two differ.
install_missing() {
  local missing=() as_root=()
  for program in "$@"; do
    command -v "${program%:*}" >/dev/null || missing+=("${program#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
}
