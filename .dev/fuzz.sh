#!/usr/bin/env bash
# fuzz.sh [SECONDS [NAME...]]: runs each fuzzer, on the seeds that its short test uses.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=.dev/setup.sh
. "$ROOT/.dev/setup.sh"

seconds=${1:-600}
shift || true
build_tests sanitized
cd "$ROOT/build/sanitized"
[ $# -gt 0 ] || set -- tests/bin/fuzz_*
for name; do
    name=$(basename "$name")
    [ -x "tests/bin/$name" ] || die "there is no fuzzer '$name': try $(basename -a tests/bin/fuzz_* | xargs)"
    mapfile -t arguments < <(ctest --show-only=json-v1 -R "^$name\$" | python -c '
import json, sys
for test in json.load(sys.stdin)["tests"]:
    print(*(word for word in test["command"][1:] if not word.startswith(("-seed=", "-runs="))), sep="\n")')
    "tests/bin/$name" -max_total_time="$seconds" "${arguments[@]}" 2>"$name.log" ||
        die "$name found a fault: see build/sanitized/$name.log"
    echo "$name: $(tail -n 1 "$name.log")"
done
