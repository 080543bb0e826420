# shellcheck shell=bash
# Makes a whole release. Reads its files, runs them on glibc 2.28 and under qemu-user, and installs
# its RPMs.

# shellcheck source=.dev/packaging/release.sh
. "$ROOT/.dev/packaging/release.sh"
# shellcheck source=.dev/container.sh
. "$ROOT/.dev/container.sh"
# shellcheck source=.dev/suite.sh
. "$ROOT/.dev/suite.sh"

# Debian has no static cmocka.
compile_cmocka() (
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    cd "$scratch" || exit
    unpack libcmocka-dev
    enter_source cmocka
    CC=$TARGET_CC quietly cmake -B build -G Ninja -DCMAKE_SYSTEM_NAME=Linux -DWITH_STATIC_LIB=ON \
        -DWITH_EXAMPLES=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON
    quietly cmake --build build --target cmocka-static
    cp build/src/libcmocka-static.a "$SYSROOT/usr/lib/$TRIPLE/libcmocka.a"
)

# The stand-ins and the model's tests, compiled as the release is.
build_target_tests() {
    local headers
    [ -e "$SYSROOT/usr/lib/$TRIPLE/libcmocka.a" ] || compile_cmocka
    ln -sfn /usr/include/hip "$SYSROOT/usr/include/hip"
    mapfile -t headers < <(sed -nE 's/^OCCD_(CUDA|NVML)_INCLUDE_DIR:/-D&/p' "$OCCD_BUILD_DIR/CMakeCache.txt")
    configure "release-$ARCH-tests" "${DEFINITIONS[@]/#/-D}" "${headers[@]}" \
        -DBUILD_TESTING=ON -DOCCD_TEST_SUITES=daemon/model -DOCCD_MAN_PAGES=OFF
    quietly cmake --build "$ROOT/build/release-$ARCH-tests" --target standins tests/daemon/model/all
}

# check_cubins CUDA TESTS: what CI checks of its own kernels, for those of the release.
check_cubins() {
    need_conda "cuobjdump-$1" "cuda-cuobjdump=$1" "cuda-nvdisasm=$1"
    OCCD_BUILD_DIR=$ROOT/build/release-x86_64 OCCD_CUOBJDUMP=$TOOLS/cuobjdump-$1/bin/cuobjdump \
        OCCD_KERNEL_CACHE=$ROOT/build/kernel-cache \
        "${PYTEST[@]}" "$ROOT/tests/kernels/test_images.py" -k "$2"
}

"$ROOT/.dev/packaging/package.sh" >/dev/null
need_apt lintian rpmlint
need_pip release.pip
need_debian_root
for architecture in x86_64 aarch64; do
    prepare_release "$architecture"
    build_target_tests
    CONDA_SUBDIR=linux-$CONDA_ARCH need_conda "python-3.9-$ARCH" python=3.9
    [ "$ARCH" = "$(uname -m)" ] || need_program qemu-user-static "/usr/bin/qemu-$ARCH-static"
done

# Debian 13's manual says which version of systemd brought each directive.
export OCCD_TOOLS=$TOOLS OCCD_SYSTEMD_MANUAL=$TOOLS/systemd-manual/root/usr/share/man/man5
if [ ! -d "$OCCD_SYSTEMD_MANUAL" ]; then
    open_suite trixie "$TOOLS/systemd-manual"
    unpack_suite trixie "$TOOLS/systemd-manual" systemd
fi

check_cubins 12.9 'cubin and not sm_110'
check_cubins 13.0 sm_110
"${PYTEST[@]}" "$ROOT"/tests/system/test_{artifacts,platforms,rpm,old_systemd}.py
