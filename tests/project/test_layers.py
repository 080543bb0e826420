"""The folders depend on each other only as docs/internals.md says."""

import graphlib
import json
import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BUILD, SOURCE, symbols

TOPS = "proto", "kernels", "daemon", "client"

# What each folder may include besides its own files: folders and single headers, then libraries.
# A folder that is not listed belongs to the nearest one above it.
ALLOWED = {
    "proto": ("", "msgpack iconv"),
    "kernels": ("", ""),
    "daemon": ("proto daemon/methods daemon/probes daemon/server", "uv"),
    "daemon/methods": (
        "proto daemon/server daemon/probes daemon/gpus daemon/inventory daemon/model daemon/store",
        "",
    ),
    "daemon/server": ("proto daemon/log.h", "uv"),
    "daemon/probes": ("proto daemon/gpus daemon/jobs daemon/model daemon/server/request.h", ""),
    "daemon/gpus": ("proto daemon/jobs daemon/model daemon/store daemon/options.h", ""),
    "daemon/store": ("proto daemon/model daemon/lock.h daemon/log.h", "uv sqlite3"),
    "daemon/jobs": ("proto", "uv"),
    "daemon/inventory": ("proto daemon/model daemon/log.h", "uv yajl"),
    "daemon/model": ("proto", ""),
    "daemon/worker": ("proto kernels", "dlfcn"),
    "client/lib": ("proto", ""),
    "client/inspect": (
        "proto client/lib",
        "dlfcn msgpack jansson gelf libelf zstd lz4 zlib libdeflate yaml archive sqlite3 yajl",
    ),
    "client/run": ("proto", "dlfcn"),
    "client/cli": ("proto client/lib client/inspect client/cluster client/run/notes.h", ""),
    "client/cluster": ("proto client/lib client/cli", ""),
    "client/python/extension": ("proto client/inspect/occd_inspect.h", "Python"),
    "client/cluster/slurm/plugin": ("proto", "slurm dlfcn"),
}
LIBRARIES = {library for _, libraries in ALLOWED.values() for library in libraries.split()}


def part_of(path):
    return max((part for part in ALLOWED if Path(path).is_relative_to(part)), key=len)


def files(*folders):
    return [
        path
        for folder in folders
        for path in sorted((SOURCE / folder).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    ]


def sources(part):
    return [
        path
        for path in files(*TOPS)
        if path.suffix in (".c", ".h", ".cu") and part_of(path.relative_to(SOURCE)) == part
    ]


def imports(file):
    return symbols(file, "-u")


def exports(file):
    return symbols(file, "-g", "--defined-only")


def objects():
    """The object file of each of the product's sources."""
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        if any(source.is_relative_to(SOURCE / top) for top in TOPS):
            output = Path(entry["directory"], words[words.index("-o") + 1])
            if not output.is_relative_to(BUILD / "tests"):
                found[str(source.relative_to(SOURCE))] = output
    return found


def test_every_folder_of_c_has_rules():
    code = [path.relative_to(SOURCE) for path in files(*TOPS) if path.suffix in (".c", ".h")]
    assert set(map(part_of, code)) == set(ALLOWED)
    rooms = {path.parent for path in code if path.parent.parent == Path("daemon")}
    assert set(map(str, rooms)) <= set(ALLOWED)


@pytest.mark.parametrize("part", ALLOWED)
def test_includes(part):
    allowed, libraries = map(str.split, ALLOWED[part])
    for path in sources(part):
        text = path.read_text()
        for header in re.findall(r'#\s*include "(.*/.*)"', text):
            assert header in allowed or part_of(header) in (part, *allowed), (path, header)
        assert set(re.findall(r"#\s*include <(\w+)", text)) & LIBRARIES <= set(libraries), path


def test_no_object_files_need_each_other():
    built, homes = objects(), defaultdict(set)
    for source, output in built.items():
        for name in exports(output):
            homes[name].add(source)
    needs = {
        source: {home for name in imports(output) for home in homes[name]}
        for source, output in built.items()
    }
    assert "daemon/model/verdict.c" in needs["daemon/methods/query.c"]
    # A CycleError lists the files.
    graphlib.TopologicalSorter(needs).prepare()


def test_each_file_opens_with_its_job():
    def says_its_job(path):
        return path.exists() and re.match(r'(#!.*\n)?(/\*|//|"""|--|# )[\s*]*\S', path.read_text())

    silent = [
        str(path.relative_to(SOURCE))
        for path in files(*TOPS)
        if path.suffix in (".c", ".h", ".cu", ".py", ".lua", ".sh")
        if not any(says_its_job(path.with_suffix(end)) for end in (path.suffix, ".h", ".c"))
    ]
    assert not silent


def test_the_model_neither_allocates_nor_does_io():
    used = imports(BUILD / "daemon/model/liboccd_model.a")
    pure = r"model_\w+|proto_(fail|blocks_needed|note|notef|clean_text|init_present|\w+_message)"
    pure += r"|proto_(add_text|parse_sm|parse_gfx|target_vendor|total_vgprs|fail_within|\w+_key_of)"
    pure += (
        r"|hash_text|mem\w+|str(?!n?dup)\w+|v?snprintf|tolower|__\w+|_GLOBAL_OFFSET_TABLE_|.*\.o:"
    )
    assert "model_occupancy" in used and not [name for name in used if not re.fullmatch(pure, name)]


def test_only_the_worker_loads_libraries():
    programs = "bin/occ", "bin/occd", "lib/liboccd.so", "libexec/occd/occd-worker"
    assert ["dlopen" in imports(BUILD / program) for program in programs] == [
        False,
        False,
        False,
        True,
    ]


def test_occ_reads_builds_through_the_public_calls_alone():
    """Only `occ resources` has its own way."""
    defined = exports(BUILD / "client/inspect/liboccd_inspect.a")
    used = set()
    for path in sources("client/cli"):
        if path.name.startswith("resources"):
            continue
        included = re.findall(r'#\s*include "client/inspect/(.*)"', path.read_text())
        assert set(included) <= {"occd_inspect.h"}, path
        if path.suffix == ".c":
            name = path.relative_to(SOURCE / "client/cli")
            # occ run's pair of sockets leads to its watcher, and to no daemon.
            own = {"socketpair"} if path.name == "run.c" else set()
            used |= imports(BUILD / f"client/cli/CMakeFiles/occ.dir/{name}.o") - own
    assert used >= {"occd_make_question", "occd_list_kernels", "occd_open_or_start", "occd_rate"}
    assert not [name for name in used & defined if not name.startswith("occd_")]
    assert not [name for name in used if re.fullmatch(r"posix_spawn.*|socketpair", name)]
