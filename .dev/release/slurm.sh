# shellcheck shell=bash
# All of the Slurm tests on each release, among them the newest that Debian has today.
# shellcheck source=.dev/slurm.sh
. "$ROOT/.dev/slurm.sh"
unpack_slurm sid
need_slurm bookworm trixie sid
echo "dev: the newest is $(basename "$TOOLS"/slurm-sid/archives/slurmd_*.deb .deb)" >&2
OCCD_SLURM_THOROUGH=1 "${PYTEST[@]}" "${OTHER_SLURM_TESTS[@]}" "$ROOT/tests/system/test_slurm.py"
