# shellcheck shell=bash
# shellcheck source=.dev/hip.sh
. "$ROOT/.dev/hip.sh"
need_hip
need_pip run.pip
