"""The files of a release, for both architectures, as the distributions' own tools read them."""

import os
import re
import zipfile
from pathlib import Path

import pytest
from harness import SOURCE
from release import ARCHITECTURES, GLIBC, VERSION, bundle, needs, packages, rpms, run, wheel

TOOLS = Path(os.environ["OCCD_TOOLS"])
MACHINES = {"x86_64": "X86-64", "aarch64": "AArch64"}
PROGRAMS = {"occ", "occd", "occd-worker", "liboccd", "liboccd-inspect", "occd_python"}
PROGRAMS |= {"liboccd-run"}

# Much of libiberty is under the GPL alone. These members say in their first lines that they are
# under the LGPL, or under the GPL with an unlimited permission to link.
FREE_TO_LINK = {"cp-demangle.o", "hashtab.o", "xexit.o", "xmalloc.o"}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def arch(request):
    return request.param


@pytest.fixture(scope="module")
def unpacked(arch, tmp_path_factory):
    """For each format, a folder for each of its files."""

    def unpack(script, paths):
        folders = [tmp_path_factory.mktemp("unpacked") for _ in paths]
        for folder, path in zip(folders, paths, strict=True):
            run("bash", "-eo", "pipefail", "-c", script, path, cwd=folder)
        return folders

    wheel_folder = tmp_path_factory.mktemp("unpacked")
    zipfile.ZipFile(wheel(arch)).extractall(wheel_folder)
    return {
        "tarball": unpack('tar --strip-components=1 -xf "$0"', [bundle(arch)]),
        "deb": unpack('dpkg-deb --extract "$0" .', packages(arch).values()),
        "rpm": unpack('rpm2archive - <"$0" | tar -xz', rpms(arch).values()),
        "wheel": [wheel_folder],
    }


def files(folders):
    found = (path for folder in folders for path in folder.rglob("*"))
    return [path for path in found if path.is_file() and not path.is_symlink()]


def binaries(folders):
    elves = (path for path in files(folders) if path.read_bytes().startswith(b"\x7fELF"))
    return [path for path in elves if path.suffix != ".cubin"]


@pytest.fixture(params=["tarball", "deb", "rpm", "wheel"])
def folders(unpacked, request):
    return unpacked[request.param]


def test_each_binary_needs_only_glibc_2_28(arch, folders):
    found = binaries(folders)
    assert {path.name.split(".")[0] for path in found} >= PROGRAMS
    for path in found:
        assert MACHINES[arch] in run("readelf", "--file-header", path)
        assert all(GLIBC.fullmatch(name) or name.startswith("liboccd") for name in needs(path))
        versions = re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", path))
        assert max(map(int, versions), default=0) <= 28, path


def test_each_binary_is_hardened_and_loads_on_the_largest_pages(arch, folders):
    page = {"x86_64": 4096, "aarch64": 65536}[arch]  # NVIDIA's kernels for Grace have 64 KiB
    for path in binaries(folders):
        text = run("readelf", "--wide", "--file-header", "--segments", "--dynamic", path)
        assert re.search(r"Type: +DYN", text) and "GNU_RELRO" in text and "BIND_NOW" in text, path
        assert re.search(r"GNU_STACK.* RW ", text), path
        assert min(int(size, 16) for size in re.findall(r"LOAD .* (0x\w+)\n", text)) >= page
        search = ":".join(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", text))
        assert all(entry.startswith("$ORIGIN") for entry in search.split(":") if search), path


def test_no_file_names_the_building_machine(folders):
    for place in SOURCE, TOOLS:
        assert [path for path in files(folders) if bytes(place) in path.read_bytes()] == []


def test_the_packages_hold_all_that_the_tarball_holds_but_the_gpu_check(unpacked):
    def names(kind):
        paths = (path for path in files(unpacked[kind]) if path.parent.name != "check")
        return {path.name.removesuffix(".gz") for path in paths}

    # The first is /etc/default/occd in a package.
    for kind in "deb", "rpm":
        assert names("tarball") - names(kind) == {"occd.default", "occd-gpu-check"}


def linked_archives(arch):
    """The sysroot's archives that the build names, and the one that the compiler adds."""
    rules = (SOURCE / f"build/release-{arch}/build.ninja").read_text()
    return {"libgcc.a", *re.findall(rf"sysroot-{arch}/\S*/(\S+\.a)\b", rules)}


def test_each_file_carries_the_notice_of_every_linked_library(arch, folders):
    archives = linked_archives(arch)
    assert {"libelf.a", "libsqlite3.a", "libuv_a.a"} <= archives
    owners = run("dpkg-query", "--search", *(f"/usr/lib/*-linux-gnu/*{name}" for name in archives))
    wanted = [f"usr/share/doc/{name}/copyright" for name in re.findall(r"^[^:]+", owners, re.M)]
    for folder in folders:
        (notices,) = folder.rglob("NOTICES.txt")
        text = notices.read_text()
        for path in wanted:
            assert (TOOLS / f"sysroot-{arch}" / path).read_text() in text, path
        assert "GNU LESSER GENERAL PUBLIC LICENSE" in text


def test_nothing_of_libiberty_is_linked_that_is_under_the_gpl_alone(arch):
    def defined(path):
        listing = run(f"{arch}-linux-gnu-nm", "--defined-only", "--print-file-name", path)
        return re.findall(r"([^:\n]+):\w+ ([A-Za-z]) (\w+)$", listing, re.M)

    archive = TOOLS / f"sysroot-{arch}/usr/lib/{arch}-linux-gnu/libiberty.a"
    members = {name: member for member, kind, name in defined(archive) if kind.isupper()}
    tree = SOURCE / f"build/release-{arch}"
    for path in "bin/occ", "lib/liboccd-inspect.so", "lib/liboccd-inspect.a":
        linked = {members[name] for _, _, name in defined(tree / path) if name in members}
        assert "cp-demangle.o" in linked and linked <= FREE_TO_LINK


def test_the_debs_depend_only_on_what_ubuntu_22_04_has(arch):
    """It has glibc 2.35, and systemd in any server installation."""
    for path in packages(arch).values():
        fields = run("dpkg-deb", "--show", "--showformat=${Depends}, ${Pre-Depends}", path)
        choices = {item.split("|")[0].strip() for item in fields.split(",")} - {""}
        assert {name for name in choices if "occd" not in name} <= {"libc6 (>= 2.28)", "systemd"}


def test_lintian_accepts_the_debs(arch):
    run("lintian", "--allow-root", "--fail-on", "error,warning", *packages(arch).values())


def test_rpmlint_accepts_the_rpms(arch):
    filters = SOURCE / ".dev/packaging/rpmlint.toml"
    assert " 0 errors, 0 warnings" in run("rpmlint", "--config", filters, *rpms(arch).values())


def test_rhel_8_provides_what_the_rpms_require(arch):
    """The sysroot's glibc is that of a RHEL 8 rebuild, whose rpm is 4.14."""
    glibc = TOOLS / f"glibc-{arch}/{arch}-conda-linux-gnu/sysroot/lib64"
    libraries = [path for path in glibc.iterdir() if GLIBC.fullmatch(path.name)]
    provided = {"/bin/sh", "/sbin/ldconfig", "/usr/bin/pkg-config", "rtld(GNU_HASH)", "systemd"}
    for path in libraries:
        defined = run("readelf", "--version-info", path).partition("Version needs")[0]
        versions = ["", *re.findall(r"Name: (\S+)", defined)]
        provided |= {f"{path.name}({version})(64bit)" for version in versions}
    query = "rpm", "--query", "--package", *rpms(arch).values()
    provided |= set(run(*query, "--provides").splitlines())
    provided.add(f"pkgconfig(occd) >= {VERSION}")

    for missing in set(run(*query, "--requires").splitlines()) - provided:
        feature = re.fullmatch(r"rpmlib\((\w+)\) <= .*", missing)
        assert feature, missing
        assert feature[1] in "CompressedFileNames FileDigests PayloadFilesHavePrefix PayloadIsXz"


def test_auditwheel_accepts_the_wheel(arch):
    report = " ".join(run("auditwheel", "show", wheel(arch)).split())
    (glibc,) = re.findall(rf'following platform tag: "manylinux_2_(\d+)_{arch}"', report)
    assert int(glibc) <= 28
    assert f"Version: {VERSION}\n".encode() in zipfile.ZipFile(wheel(arch)).read(
        f"occd-{VERSION}.dist-info/METADATA"
    )
