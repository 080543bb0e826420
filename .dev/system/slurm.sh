# shellcheck shell=bash
# shellcheck source=.dev/slurm.sh
. "$ROOT/.dev/slurm.sh"
need_slurm bookworm trixie
PYTEST+=("${OTHER_SLURM_TESTS[@]}")
