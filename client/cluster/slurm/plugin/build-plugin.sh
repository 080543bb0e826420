#!/bin/sh
# Builds occd's SPANK plugin against the site's Slurm, from the sources that are installed beside it.
set -eu

usage() {
    cat <<END
Usage: $0 [--slurm PREFIX] [--output FILE]

Build occd's plugin for this site's Slurm. Run it again for each major release of Slurm.

  --slurm PREFIX  where Slurm's include/slurm is (default the prefix of sbatch, or /usr)
  --output FILE   the plugin, replaced in one step (default $output)

It needs a C compiler, and follows \$CC, \$CFLAGS and \$LDFLAGS.
END
}

die() {
    printf 'build-plugin: %s\n' "$2" >&2
    exit "$1"
}

here=$(dirname "$(realpath "$0")")
occ=$(realpath -ms "$here/@OCC_FROM_DATA@")
output=$(realpath -ms "$here/@PLUGIN_FROM_DATA@/spank_occd.so")
slurm=$(dirname "$(dirname "$(realpath -m "$(command -v sbatch || echo /usr/bin/sbatch)")")")

while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    --slurm=* | --output=*)
        word=$1
        shift
        set -- "${word%%=*}" "${word#*=}" "$@"
        continue
        ;;
    --slurm) slurm=${2:-} ;;
    --output) output=${2:-} ;;
    *) die 2 "there is no option '$1'; see --help" ;;
    esac
    [ -n "${2:-}" ] || die 2 "$1 needs a value"
    shift 2
done

output=$(realpath -m -- "$output")
[ ! -e "$output" ] || [ -f "$output" ] || die 2 "$output is not a plain file"
case $output in *[[:space:]#]*) die 2 "plugstack.conf cannot name a path with a space or a #" ;; esac
[ -r "$slurm/include/slurm/spank.h" ] ||
    die 1 "$slurm/include/slurm/spank.h is missing: install slurm-devel or libslurm-dev, or give --slurm"
# shellcheck disable=SC2086 # it may be several words
command -v ${CC:=cc} >/dev/null || die 1 "there is no C compiler '$CC': install gcc, or set CC"

# Slurm numbers 24.11.5 as 0x180b05.
number=$(printf '#include <slurm/slurm_version.h>\nSLURM_VERSION_NUMBER\n' |
    $CC -E -P -I "$slurm/include" - | tail -n 1)
[ -n "$number" ] || die 1 "the headers in $slurm/include do not tell Slurm's release"
release=$(printf '%d.%02d' $((number >> 16)) $((number >> 8 & 255)))

# Running jobs have the old file mapped, so it must not be written to.
mkdir -p "$(dirname "$output")"
new=$(mktemp "$output.XXXXXX")
trap 'rm -f "$new"' EXIT
# shellcheck disable=SC2086 # they may be several words
$CC -std=gnu11 -D_GNU_SOURCE -fPIC -fvisibility=hidden ${CFLAGS--O2 -fstack-protector-strong} \
    -DOCC_PATH="\"$(printf %s "$occ" | sed 's/["\\]/\\&/g')\"" -I "$here/src" -I "$slurm/include" \
    -shared -o "$new" "$here"/src/client/cluster/slurm/plugin/*.c ${LDFLAGS:-} -ldl
chmod 644 "$new"
mv -f "$new" "$output"

echo "Built for Slurm $release. Its line in plugstack.conf, before that of Pyxis:"
printf 'optional %s inventory=PATH\n' "$output"
