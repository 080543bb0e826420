#!/usr/bin/env bash
# lint.sh [--fix | PATH...]: checks the whole tree or the given paths; --fix only formats.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=.dev/setup.sh
. "$ROOT/.dev/setup.sh"
cd "$ROOT"

need_apt_lists lint.apt
need_pip lint.pip

fix=false
[ "${1:-}" = --fix ] && fix=true && shift
paths=("$@")

# The files under the chosen paths whose names match a pattern.
sources() {
    git ls-files --cached --others --exclude-standard -- "${paths[@]}" | grep -E "$1" |
        while read -r file; do [ ! -e "$file" ] || echo "$file"; done || true
}

c_like='\.(c|h|cc|cu|cuh|hip)$'
if $fix; then
    sources "$c_like" | xargs -r clang-format-22 -i
    sources '\.py$' | xargs -r ruff check --quiet --select I --fix
    sources '\.py$' | xargs -r ruff format --quiet
    exit
fi

sources "$c_like" | xargs -r clang-format-22 --dry-run --Werror
sources '\.py$' | xargs -r ruff check --quiet
sources '\.py$' | xargs -r ruff format --quiet --check
sources '^client/python/.*\.py$' | xargs -r mypy --strict --no-error-summary --cache-dir build/mypy
sources '\.(sh|bash|nhc)$|^dev$|^\.ci/run$' | xargs -r shellcheck -x
sources '\.lua$' | xargs -r luacheck --quiet --std min --read-globals slurm \
    --globals slurm_job_submit slurm_job_modify --

# The sanitized build compiles every source, the fuzzers among them.
build_tests sanitized
sources '\.(c|cc)$' | while read -r file; do
    if grep -qF "\"file\": \"$ROOT/$file\"" build/sanitized/compile_commands.json; then echo "$file"; fi
done | xargs -r -n 8 -P "$(nproc)" clang-tidy-22 --quiet -p build/sanitized 2>&1 |
    { grep -vE '^\[|warnings? generated' || true; }
echo "lint: clean"
