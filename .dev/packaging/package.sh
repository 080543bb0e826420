#!/usr/bin/env bash
# package.sh [ARCH...] [FORMAT...]: makes a release in build/dist, and prints its files.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=.dev/setup.sh
. "$ROOT/.dev/setup.sh"
# shellcheck source=.dev/packaging/release.sh
. "$ROOT/.dev/packaging/release.sh"

DIST=$ROOT/build/dist
MAINTAINER="${DEBFULLNAME:-occd maintainers} <${DEBEMAIL:-maintainers@occd.invalid}>"

# Each make_FORMAT starts in an empty folder, and leaves its files in out/.

make_tarball() {
    local name=occd-$VERSION-linux-$ARCH
    # Only the systemd units hold the prefix.
    install_release "$PWD" /usr/local lib
    DESTDIR=$PWD quietly cmake --install "$TREE" --strip --component check
    mv usr/local "$name"
    cp "$NOTICES" "$name/share/doc/occd"
    tar --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
        -czf "out/$name.tar.gz" "$name"
}

# install_system DESTDIR LIBDIR: as a distribution's package has it.
install_system() {
    install_release "$1" /usr "$2"
    mkdir -p "$1/etc/default"
    mv "$1/usr/share/occd/occd.default" "$1/etc/default/occd"
}

make_deb() {
    mkdir source
    cp -r "$ROOT/.dev/packaging/debian" "$NOTICES" source
    install_system "$PWD/source/installed" "lib/$TRIPLE"
    maintainer=$MAINTAINER perl -pi -e 's/\@MAINTAINER\@/$ENV{maintainer}/' source/debian/control
    cat >source/debian/changelog <<END
occd ($VERSION) unstable; urgency=medium

  * Version $VERSION.

 -- $MAINTAINER  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END
    (cd source && quietly dpkg-buildpackage --build=binary --no-sign --no-pre-clean \
        --no-check-builddeps "--host-arch=$DEBIAN_ARCH")
    mv ./*.deb out
}

make_rpm() {
    install_system "$PWD/installed" lib64
    quietly rpmbuild -bb "--target=$ARCH-linux" "$ROOT/.dev/packaging/occd.spec" \
        --define "_topdir $PWD" --define "installed $PWD/installed" --define "notices $NOTICES" \
        --define "occd_version $VERSION" --define "maintainer $MAINTAINER" \
        --define "day $(LC_ALL=C date -u -d "@$SOURCE_DATE_EPOCH" '+%a %b %d %Y')"
    mv "RPMS/$ARCH"/*.rpm out
}

make_wheel() {
    need_pip package.pip
    _PYTHON_HOST_PLATFORM=manylinux_2_28_$ARCH quietly pip wheel --no-build-isolation --no-deps \
        --no-index --wheel-dir out "--config-settings=build-dir=$TREE-wheel" \
        --config-settings=cmake.build-type=None --config-settings=install.strip=true \
        "${DEFINITIONS[@]/#/--config-settings=cmake.define.}" "$ROOT/client/python"
}

architectures=() formats=()
for word; do
    case $word in
    x86_64 | aarch64) architectures+=("$word") ;;
    tarball | deb | rpm | wheel) formats+=("$word") ;;
    *) die "'$word' is neither x86_64 nor aarch64, nor one of tarball, deb, rpm and wheel" ;;
    esac
done
[ ${#architectures[@]} -gt 0 ] || architectures=(x86_64 aarch64)
[ ${#formats[@]} -gt 0 ] || formats=(tarball deb rpm wheel)

mkdir -p "$DIST"
for architecture in "${architectures[@]}"; do
    prepare_release "$architecture"
    for format in "${formats[@]}"; do
        stage=$ROOT/build/stage/$format-$ARCH
        rm -rf "$stage"
        mkdir -p "$stage/out"
        cd "$stage"
        "make_$format"
        for file in out/*; do
            name=${file#out/}
            rm -f "$DIST/${name%%"$VERSION"*}"[0-9]*"${name#*"$VERSION"}" # of other versions
            mv "$file" "$DIST"
            echo "$DIST/$name"
        done
    done
done
