# shellcheck shell=bash
# Installation and build steps shared by ./dev and its scripts. The caller sets ROOT.

TOOLS=${OCCD_DEV_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/occd-dev}
VENV=$TOOLS/venv

die() {
    echo "dev: $*" >&2
    exit 1
}

# Prints a command's output only when it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        die "failed: $*"
    }
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# The words of the named lists under .dev/requirements, without comments.
listed() {
    (cd "$ROOT/.dev/requirements" && sed 's/#.*//' "$@")
}

# need_apt PACKAGE...: installs those that are missing.
need_apt() {
    local package missing=()
    command -v apt-get >/dev/null ||
        die "./dev needs apt; elsewhere, install the like of $* and use CMake directly"
    local installed
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
    for package; do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "dev: installing ${missing[*]}" >&2
    as_root apt-get -qq update >&2 || echo "dev: going on with apt's old package lists" >&2
    quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
        install -y --no-install-recommends "${missing[@]}"
}

need_apt_lists() {
    local packages
    read -rd '' -a packages < <(listed "$@") || true
    need_apt "${packages[@]}"
}

# Where apt fetches this machine's Debian from.
debian_mirror() {
    local suite
    # shellcheck source=/dev/null
    suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
    as_root apt-get -qq update >&2 || true
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' "Codename: $suite" 'Origin: Debian' | sed -n 1p |
        grep . || die "apt knows no Debian mirror for $suite"
}

# "URI SUITE main" for each of this machine's Debian archives, the security updates among them.
debian_sources() {
    as_root apt-get -qq update >&2 || true
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Component: main' |
        sort -u | grep . || die "apt knows no Debian mirror"
}

# need_pip LIST...: installs the lists into the tools' virtual environment, and puts it on PATH.
need_pip() {
    local list stamp
    need_apt python3-venv
    [ -x "$VENV/bin/pip" ] || quietly /usr/bin/python3 -m venv "$VENV"
    for list; do
        stamp=$VENV/.$(sha256sum <"$ROOT/.dev/requirements/$list" | cut -c1-16)
        [ -e "$stamp" ] && continue
        echo "dev: installing $(listed "$list" | xargs)" >&2
        quietly flock "$VENV" "$VENV/bin/pip" install -r "$ROOT/.dev/requirements/$list"
        touch "$stamp"
    done
    export PATH=$VENV/bin:$PATH
}

# need_program PACKAGE PATH: puts one program of a Debian package on PATH. The package is not
# installed, since it would start a service.
need_program() {
    local program scratch
    program=$TOOLS/bin/$(basename "$2")
    if [ ! -x "$program" ]; then
        echo "dev: unpacking $2 from $1" >&2
        mkdir -p "$TOOLS/bin"
        scratch=$(mktemp -d "$TOOLS/unpack.XXXXXX")
        apt-cache show "$1" >/dev/null 2>&1 || quietly as_root apt-get -qq update
        (cd "$scratch" && quietly apt-get download "$1")
        dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -x -C "$scratch" ".$2"
        mv "$scratch$2" "$program"
        rm -r "$scratch"
    fi
    export PATH=$TOOLS/bin:$PATH
}

# need_conda NAME PACKAGE...: installs conda-forge's packages in $TOOLS/NAME.
need_conda() {
    local installer prefix=$TOOLS/$1
    shift
    [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ] || return 0
    installer=$(command -v micromamba mamba conda | head -n 1) || true
    [ -n "$installer" ] || die "Debian lacks $*: install micromamba, mamba or conda"
    echo "dev: installing $*" >&2
    rm -rf "$prefix"
    quietly "$installer" create --yes --prefix "$prefix" --override-channels \
        --channel conda-forge "$@"
    echo "$*" >"$prefix/.packages"
}

# Where NVIDIA's wheels put their bin, include and lib folders.
nvidia_wheels() {
    echo "$VENV"/lib/python3*/site-packages/nvidia/cu13
}

# Sets CUDA_HOME to the machine's toolkit, or else to NVIDIA's wheels.
need_cuda() {
    local nvcc home
    nvcc=$(command -v nvcc || true)
    for home in "${CUDA_HOME:-}" "${nvcc%/bin/nvcc}" /usr/local/cuda; do
        if [ -n "$home" ] && [ -x "$home/bin/nvcc" ]; then
            export CUDA_HOME=$home
            return
        fi
    done
    need_pip cuda.pip
    CUDA_HOME=$(nvidia_wheels)
    export CUDA_HOME
}

# The wheel gets a folder of its own, since the tools' environment may hold an older one for nvcc.
need_occupancy_header() {
    local wheel folder
    wheel=$(listed occupancy-header.pip | xargs)
    folder=$TOOLS/${wheel/==/-}
    export OCCD_OCCUPANCY_HEADER=$folder/nvidia/cu13/include/cuda_occupancy.h
    [ ! -e "$OCCD_OCCUPANCY_HEADER" ] || return 0
    echo "dev: installing $wheel" >&2
    quietly flock "$VENV" "$VENV/bin/pip" install --no-deps --upgrade --target "$folder" "$wheel"
}

has_cuda_library() {
    compgen -G "$CUDA_HOME/lib*/lib$1.so*" >/dev/null
}

need_build_tools() {
    need_apt_lists build.apt
    need_cuda
}

need_test_tools() {
    local lists
    need_build_tools
    mapfile -t lists < <(cd "$ROOT/.dev/requirements" && ls test*.apt)
    need_apt_lists "${lists[@]}"
    mapfile -t lists < <(cd "$ROOT/.dev/requirements" && ls test*.pip)
    need_pip "${lists[@]}"
    if ! has_cuda_library cublas || ! has_cuda_library curand; then
        need_pip cuda-libraries.pip
    fi
    need_occupancy_header
    need_program prometheus /usr/bin/promtool
    OCCD_NVIDIA_WHEELS=$(nvidia_wheels)
    export OCCD_NVIDIA_WHEELS
}

# configure NAME [CMAKE OPTION]...: configures build/NAME when its options changed.
configure() {
    local directory=$ROOT/build/$1
    shift
    if [ "$(cat "$directory/.options" 2>/dev/null)" != "$*" ]; then
        echo "dev: building in ${directory#"$ROOT"/}" >&2
        quietly cmake -S "$ROOT" -B "$directory" -G Ninja "$@"
        echo "$*" >"$directory/.options"
    fi
}

build() {
    configure "$@"
    quietly cmake --build "$ROOT/build/$1"
}

# build/plain. Once it holds the tests it keeps its configuration.
build_product() {
    need_build_tools
    if grep -qs BUILD_TESTING=ON "$ROOT/build/plain/.options"; then
        quietly cmake --build "$ROOT/build/plain" --target occ occd occd-worker occd_run
    else
        build plain -DBUILD_TESTING=OFF
    fi
    # The README's example.
    local source=$ROOT/docs/examples/normalize.cu object=$ROOT/build/normalize.o
    [ "$object" -nt "$source" ] || quietly "$CUDA_HOME/bin/nvcc" -c -arch=sm_90 -o "$object" "$source"
}

# build_tests plain|sanitized. Assertions stay on in both.
build_tests() {
    need_test_tools
    local options=(-DBUILD_TESTING=ON -DOCCD_WERROR=ON "-DPython3_EXECUTABLE=$VENV/bin/python")
    if [ "$1" = sanitized ]; then
        options+=(-DOCCD_SANITIZE=ON -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
            "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 -gline-tables-only")
    else
        options+=("-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -g")
    fi
    build "$1" "${options[@]}"
}

# Builds the tests, and sets their environment and PYTEST, the command that runs them.
prepare_system_tests() {
    [ "$(id -u)" = 0 ] || die "these tests make namespaces and device nodes: run them as root"
    build_tests plain
    export OCCD_BUILD_DIR=$ROOT/build/plain OCCD_SOURCE_DIR=$ROOT PYTHONPATH=$ROOT/tests
    export PYTHONDONTWRITEBYTECODE=1 OCCD_ROOT_TESTS=1 OCCD_FIXTURE_DIR=$ROOT/build/fixtures
    # shellcheck disable=SC2034 # for the caller
    PYTEST=(python -m pytest -q -p no:cacheprovider --confcutdir="$ROOT/tests")
}
