# shellcheck shell=bash
# Makes the packages, and a small Debian for them that is kept for the next run.
# systemd-nspawn comes from that Debian too, since its package would enable a unit of the host.

# shellcheck source=.dev/hip.sh
. "$ROOT/.dev/hip.sh"
need_hip
need_apt mmdebstrap
contents=systemd,systemd-container,dbus,udev,mount,passwd
contents+=,libuv1,libsqlite3-0,libjansson4,libyajl2,libelf1,libyaml-0-2,libnettle8,liblzma5,libbz2-1.0
# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
OCCD_DEBIAN_ROOT=$TOOLS/debian-$suite-$(sha256sum <<<"$contents" | cut -c1-8)
export OCCD_DEBIAN_ROOT

make_debian() {
    local mirror
    mirror=$(debian_mirror)
    echo "dev: unpacking Debian $suite in $OCCD_DEBIAN_ROOT" >&2
    rm -rf "$OCCD_DEBIAN_ROOT.new"
    quietly unshare --mount mmdebstrap --mode=root --variant=essential --dpkgopt=force-unsafe-io \
        --include="$contents" "$suite" "$OCCD_DEBIAN_ROOT.new" "deb $mirror $suite main"
    mv "$OCCD_DEBIAN_ROOT.new" "$OCCD_DEBIAN_ROOT"
}

[ -d "$OCCD_DEBIAN_ROOT" ] || make_debian
"$ROOT/.dev/packaging/package.sh" >/dev/null
