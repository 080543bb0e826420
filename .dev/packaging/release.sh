# shellcheck shell=bash
# The build that each format of a release is made from. Source it after setup.sh.

# shellcheck source=.dev/packaging/sysroot.sh
. "$ROOT/.dev/packaging/sysroot.sh"

VERSION=$(sed -n 's/^project(occd VERSION \([0-9.]*\).*/\1/p' "$ROOT/CMakeLists.txt")
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$ROOT" log -1 --format=%ct 2>/dev/null || date +%s)}
export VERSION SOURCE_DATE_EPOCH
umask 022

# The terms of what is linked in, with the text of each licence that they refer to.
notices() {
    local package terms title licence documents=$SYSROOT/usr/share/doc
    cat <<END
These libraries are linked into occd $VERSION. Each was built from the source package of Debian
that is named, where its source code is to be had.

END
    while IFS='|' read -r package terms title; do
        echo "- $title ($(cat "$documents/$package/source")): $terms"
    done < <(linked_libraries)
    cat <<END
- The start-up code of the GNU C Library 2.28, and its calls of the stat family:
  LGPL-2.1-or-later, with an unlimited permission to link

The NVIDIA probe kernels are compiled with the headers of the CUDA Toolkit, which are
Copyright NVIDIA Corporation.

Debian's notice for each follows. It covers the whole source package, of which only the part
above is linked in.
END
    while IFS='|' read -r package _ title; do
        printf '\n\n======== %s ========\n\n' "$title"
        cat "$documents/$package/copyright"
    done < <(linked_libraries)
    for licence in Apache-2.0 CC0-1.0 GPL-2 GPL-3 LGPL-2 LGPL-2.1 LGPL-3; do
        printf '\n\n======== %s ========\n\n' "/usr/share/common-licenses/$licence"
        cat "/usr/share/common-licenses/$licence"
    done
}

# prepare_release ARCH: fetches the tools, and sets TREE, NOTICES and the CMake DEFINITIONS.
prepare_release() {
    target "$1"
    need_apt_lists build.apt
    need_sysroot
    # CUDA 13's code needs driver 580 and leaves out the V100, so it makes only what 12 cannot.
    need_conda cuda-12 cuda-nvcc-impl=12.9.86
    need_conda cuda-13 cuda-nvcc-tools=13.0.88

    TREE=$ROOT/build/release-$ARCH
    NOTICES=$TREE-notices/NOTICES.txt
    mkdir -p "${NOTICES%/*}"
    notices >"$NOTICES"
    DEFINITIONS=(
        "CMAKE_TOOLCHAIN_FILE=$ROOT/.dev/packaging/toolchain.cmake"
        "OCCD_ARCH=$ARCH" "OCCD_SYSROOT=$SYSROOT" "OCCD_NOTICES=$NOTICES"
        CMAKE_BUILD_TYPE=None BUILD_TESTING=OFF OCCD_STATIC_DEPENDENCIES=ON OCCD_PIC_ARCHIVES=ON
        OCCD_NVIDIA_KERNELS=ON OCCD_AMD_KERNELS=ON OCCD_REQUIRE_KERNELS=ON
        "OCCD_NVCC=$TOOLS/cuda-12/bin/nvcc" "OCCD_LATER_PTXAS=$TOOLS/cuda-13/bin/ptxas"
    )
}

# install_release DESTDIR PREFIX LIBDIR: the formats differ only in where their files go, so they
# share one build tree.
install_release() {
    build "${TREE##*/}" "${DEFINITIONS[@]/#/-D}" "-DCMAKE_INSTALL_PREFIX=$2" \
        "-DCMAKE_INSTALL_LIBDIR=$3"
    DESTDIR=$1 quietly cmake --install "$TREE" --strip
    "$TRIPLE-strip" --strip-debug --enable-deterministic-archives "$1$2/$3"/*.a
}
