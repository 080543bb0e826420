# shellcheck shell=bash
# Unpacks packages of another Debian suite in a private root. Source it after setup.sh.

# open_suite SUITE FOLDER: sets SUITE_APT to the options of an apt that lives in FOLDER, knows only
# that suite and believes nothing installed. The machine's own is untouched.
open_suite() {
    local mirror suite=$1 home=$2
    [[ $suite =~ ^[a-z]+$ ]] || die "'$suite' is not the name of a Debian suite"
    mirror=$(debian_mirror)
    mkdir -p "$home"/{lists,archives}/partial
    : >"$home/status"
    {
        echo "deb $mirror $suite main"
        [ "$suite" != experimental ] || echo "deb $mirror sid main"
    } | sed 's|^deb|& [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]|' >"$home/sources.list"
    SUITE_APT=(-o "Dir::Etc::SourceList=$home/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::lists=$home/lists" -o "Dir::State::status=$home/status"
        -o "Dir::State::extended_states=$home/extended_states" -o "Dir::Cache=$home"
        -o "Dir::Cache::archives=$home/archives" -o Acquire::Languages=none)
    quietly apt-get "${SUITE_APT[@]}" --error-on=any update
}

# unpack_suite SUITE FOLDER PACKAGE...: after open_suite, makes FOLDER/root of the packages and all
# that they depend on. It appears only once it is whole.
unpack_suite() {
    local archive suite=$1 home=$2
    shift 2
    rm -rf "$home"/root{,.new} "$home"/archives/*.deb
    quietly apt-get "${SUITE_APT[@]}" install --download-only --yes --no-install-recommends \
        --target-release "$suite" "$@"
    for archive in "$home"/archives/*.deb; do dpkg-deb --extract "$archive" "$home/root.new"; done
    mv "$home/root.new" "$home/root"
}
