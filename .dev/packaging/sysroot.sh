# shellcheck shell=bash
# The sysroot that a release is built against: glibc 2.28, and Debian's static libraries for ARCH.
# Source it after setup.sh.

# target ARCH: sets the names that the tools have for it.
target() {
    ARCH=$1 TRIPLE=$1-linux-gnu SYSROOT=$TOOLS/sysroot-$1
    case $1 in
    x86_64) DEBIAN_ARCH=amd64 CONDA_ARCH=64 ;;
    aarch64) DEBIAN_ARCH=arm64 CONDA_ARCH=aarch64 ;;
    *) die "there is no release for $1" ;;
    esac
    TARGET_CC="clang-22 --target=$TRIPLE --sysroot=$SYSROOT -static-libgcc -Qunused-arguments"
}

# target_apt ARGUMENT...: apt-get for the target's packages and for sources, with lists of its own.
target_apt() {
    local state=$TOOLS/apt-$ARCH
    if [ "$1" = update ]; then
        mkdir -p "$state/lists/partial"
        debian_sources | sed 's/.*/deb &\ndeb-src &/' >"$state/sources.list"
    fi
    quietly apt-get -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- \
        -o "Dir::State::Lists=$state/lists" -o Dir::State::Status=/dev/null \
        -o "Dir::Cache=$state" -o "APT::Architecture=$DEBIAN_ARCH" \
        -o "APT::Architectures=$DEBIAN_ARCH" "$@"
}

# enter_source PACKAGE: unpacks Debian's source, with its patches, and goes there.
enter_source() {
    target_apt source --only-source "$1"
    cd "$1"-*/ || exit
}

# unpack PACKAGE: all but its shared libraries, which need a later glibc. The files get the present
# time, so that a build links them again.
unpack() {
    local documents=$SYSROOT/usr/share/doc/$1
    target_apt download "$1"
    dpkg-deb --fsys-tarfile "$1"_*.deb |
        tar -x -C "$SYSROOT" --touch --keep-directory-symlink --exclude='*.so' --exclude='*.so.*'
    if [ -L "$documents" ]; then unpack "$(readlink "$documents")"; fi
}

# Debian compiles these three archives for programs alone, and liboccd-inspect needs them too.
compile_shareable_archives() {
    local -x CC=$TARGET_CC CFLAGS="-O2 -fPIC -fstack-protector-strong -D_FORTIFY_SOURCE=2"
    local make=(quietly make -j "$(nproc)") folder=$SYSROOT/usr/lib/$TRIPLE
    CFLAGS+=" -ffunction-sections -fdata-sections -fno-addrsig -ffile-prefix-map=$PWD/="
    (
        enter_source bzip2
        "${make[@]}" libbz2.a "CC=$CC" "CFLAGS=$CFLAGS" "AR=$TRIPLE-ar" "RANLIB=$TRIPLE-ranlib"
        cp libbz2.a "$folder"
    )
    (
        enter_source jansson
        quietly cmake -B build -DCMAKE_SYSTEM_NAME=Linux -DJANSSON_BUILD_DOCS=OFF \
            -DJANSSON_WITHOUT_TESTS=ON -DJANSSON_EXAMPLES=OFF
        "${make[@]}" -C build
        cp build/lib/libjansson.a "$folder"
    )
    (
        enter_source elfutils
        quietly ./configure "--host=$TRIPLE" --disable-debuginfod --disable-libdebuginfod \
            --disable-nls --disable-demangler --disable-dependency-tracking
        "${make[@]}" -C libelf libelf.a AM_CFLAGS=-std=gnu99
        cp libelf/libelf.a "$folder"
    )
}

linked_libraries() {
    sed '/^#/d; s/ *| */|/g' "$ROOT/.dev/packaging/libraries.txt"
}

# need_sysroot: made again when this recipe changes, or this machine's Debian updates a library.
need_sysroot() {
    local packages package stamp scratch
    need_apt_lists package.apt
    mapfile -t packages < <(linked_libraries | cut -d'|' -f1)
    need_apt "${packages[@]}"
    stamp=$({ dpkg-query --show "${packages[@]}" && cat "${BASH_SOURCE[0]}"; } | sha256sum)
    [ "$(cat "$SYSROOT/.stamp" 2>/dev/null)" != "$stamp" ] || return 0

    need_conda "glibc-$ARCH" "sysroot_linux-$CONDA_ARCH=2.28"
    echo "dev: making a sysroot for $ARCH" >&2
    rm -rf "$SYSROOT"
    cp -a "$TOOLS/glibc-$ARCH/$ARCH-conda-linux-gnu/sysroot" "$SYSROOT"
    scratch=$SYSROOT/tmp
    mkdir "$scratch"
    (
        cd "$scratch" || exit
        target_apt update
        for package in "${packages[@]}" libpython3.11-dev; do
            unpack "$package"
            # shellcheck disable=SC2016 # dpkg-deb expands it
            dpkg-deb --show --showformat '${source:Package} ${source:Version}' "$package"_*.deb \
                >"$SYSROOT/usr/share/doc/$package/source"
        done
        compile_shareable_archives
    )
    rm -r "$scratch"
    echo "$stamp" >"$SYSROOT/.stamp"
}
