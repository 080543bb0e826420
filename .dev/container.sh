# shellcheck shell=bash
# The small Debian that tests/system/container.py boots. The caller has read setup.sh.

# Sets OCCD_DEBIAN_ROOT, which is kept for the next run. systemd-nspawn comes from that Debian too,
# since its package would enable a unit of the host.
need_debian_root() {
    local suite mirror contents=systemd,systemd-container,dbus,udev,mount,passwd,rpm
    # shellcheck source=/dev/null
    suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
    OCCD_DEBIAN_ROOT=$TOOLS/debian-$suite-$(sha256sum <<<"$contents" | cut -c1-8)
    export OCCD_DEBIAN_ROOT
    [ ! -d "$OCCD_DEBIAN_ROOT" ] || return 0

    need_apt mmdebstrap
    mirror=$(debian_mirror)
    echo "dev: unpacking Debian $suite in $OCCD_DEBIAN_ROOT" >&2
    rm -rf "$OCCD_DEBIAN_ROOT.new"
    quietly unshare --mount mmdebstrap --mode=root --variant=essential --dpkgopt=force-unsafe-io \
        --include="$contents" "$suite" "$OCCD_DEBIAN_ROOT.new" "deb $mirror $suite main"
    mv "$OCCD_DEBIAN_ROOT.new" "$OCCD_DEBIAN_ROOT"
}
