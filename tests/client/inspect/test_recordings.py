"""Each profiler's format gives its launches, and a damaged one gives one line."""

import csv
import gzip
import json
import os
import shlex
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import permutations
from math import prod

import pytest
import recordings as write
from readers import contents, figures, inspect, occ, refusal, written
from recordings import A100, H100, MI300X, MI350X, Gpu, Launch

REDUCE = Launch("void train::allreduce<8>(float*)", (33, 2, 2), (32, 8, 1), 96, 512, 256, agprs=32)
COPY = Launch("copy", (7, 1, 1), (64, 1, 1), 16)
LAUNCHES = [REDUCE, COPY, REDUCE, replace(COPY, grid=(9, 1, 1)), REDUCE]
SHAPE = "demangled", "blocks", "threads", "launches"
SHAPES = [(COPY.name, 7, 64, 1), (COPY.name, 9, 64, 1), (REDUCE.name, 132, 256, 3)]

# The contents, and what they show of REDUCE: arch, SMs, registers, static and dynamic memory.
FORMATS = {
    "kineto": (write.kineto(LAUNCHES, H100), ("sm_90", 132, 96, 0, 768)),
    "kineto.gz": (gzip.compress(write.kineto(LAUNCHES, H100)), ("sm_90", 132, 96, 0, 768)),
    "kineto on ROCm": (write.kineto(LAUNCHES, MI300X), ("gfx942", 304, None, None, 256)),
    "nsys": (write.nsys(LAUNCHES, H100), ("sm_90", 132, 96, 512, 256)),
    "ncu text": (write.ncu_text(LAUNCHES, A100), ("sm_80", 108, 96, 512, 256)),
    "ncu details": (write.ncu_details(LAUNCHES, A100), ("sm_80", 108, 96, 512, 256)),
    "ncu raw": (write.ncu_raw(LAUNCHES, A100), ("sm_80", 108, 96, 512, 256)),
    "rocprof json": (write.rocprof_json(LAUNCHES, MI300X), ("gfx942", 304, 96, 512, 256)),
    "rocpd": (write.rocpd(LAUNCHES, MI300X), ("gfx942", 304, 96, 512, 256)),
    "rocprof csv": (write.rocprof_csv(LAUNCHES), (None, None, 96, 512, None)),
    "nsys csv": (write.nsys_csv(LAUNCHES, H100), (None, None, 96, 512, 256)),
    "rocpd 4": (write.rocpd_4(LAUNCHES, MI300X), ("gfx942", 304, 96, 512, 256)),
    "rocprof v1": (write.rocprof_v1(LAUNCHES), (None, None, 96, 512, None)),
}
TEXTS = [name for name in FORMATS if name not in ("kineto.gz", "nsys", "rocpd", "rocpd 4")]


@pytest.fixture
def rows(tmp_path):
    return lambda data, *options: inspect(written(tmp_path / "recording", data), *options)


@pytest.fixture
def refused(tmp_path):
    return lambda data: refusal(written(tmp_path / "recording", data))


@pytest.mark.parametrize("name", FORMATS)
def test_each_distinct_launch_is_a_row(rows, name):
    data, expected = FORMATS[name]
    found = rows(data)
    assert figures(found, *SHAPE) == SHAPES
    assert [row["blocks"] for row in found] == [132, 7, 9]
    assert figures(found[:1], "arch", "sms", "regs", "static_smem", "smem") == [expected]


@pytest.mark.parametrize("name", FORMATS)
def test_a_recording_may_come_through_a_pipe_or_in_a_zip_file(tmp_path, name):
    data, _ = FORMATS[name]
    assert figures(inspect("-", stdin=data), *SHAPE) == SHAPES
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/recording", data)
    assert figures(inspect(tmp_path / "artifact.zip"), *SHAPE) == SHAPES


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(rows, name):
    text = FORMATS[name][0].decode()
    for saved in (
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        b"\n\n" + text.encode() + b" \n\n",
    ):
        assert figures(rows(saved), *SHAPE) == SHAPES


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_that_a_spreadsheet_saved(rows, separator):
    dialect = {"delimiter": separator, "quoting": csv.QUOTE_MINIMAL, "lineterminator": "\r\n"}
    for data in (
        write.ncu_details(LAUNCHES, A100, **dialect),
        write.ncu_raw(LAUNCHES, A100, **dialect),
        write.rocprof_csv(LAUNCHES, **dialect),
    ):
        assert figures(rows(data + separator.encode() * 3 + b"\r\n"), *SHAPE) == SHAPES


@pytest.mark.parametrize("case", [bytes.lower, bytes.upper])
@pytest.mark.parametrize("name", ["ncu raw", "nsys csv", "rocprof csv", "rocprof v1"])
def test_a_header_may_be_saved_in_another_case(rows, name, case):
    header, newline, rest = FORMATS[name][0].partition(b"\n")
    assert rows(case(header) + newline + rest) == rows(FORMATS[name][0])


def details(launches):
    """Nsight Compute's details page, without the program's output before it."""
    return write.ncu_details(launches, A100).split(b"\n", 2)[2]


def counters(launches):
    """rocprofv3's counter_collection.csv."""
    header = "Kernel_Name", "Grid_Size", "Workgroup_Size", "Counter_Name"
    lines = ((one.name, prod(one.work_items), prod(one.block), "SQ") for one in launches)
    return write.table([header, *lines])


@pytest.mark.parametrize(
    "writers",
    [
        *permutations([write.rocprof_csv, counters, write.rocprof_v1], 2),
        *permutations([partial(write.ncu_raw, gpu=A100), details]),
    ],
)
def test_tables_of_two_kinds_may_be_joined_in_any_order(rows, writers):
    first, second = writers
    found = rows(first([COPY]) + second([REDUCE]))
    assert figures(found, "demangled", "blocks") == [(COPY.name, 7), (REDUCE.name, 132)]


TEXT_WRITERS = {
    "ncu text": partial(write.ncu_text, gpu=A100),
    "ncu csv": details,
    "nsys csv": partial(write.nsys_csv, gpu=H100),
    "rocprof csv": write.rocprof_csv,
}


@pytest.mark.parametrize(("first", "second"), list(permutations(TEXT_WRITERS, 2)))
def test_two_profilers_in_one_text_are_both_read_or_refused(tmp_path, first, second):
    text = written(tmp_path / "log", TEXT_WRITERS[first]([COPY]) + TEXT_WRITERS[second]([REDUCE]))
    result = occ("inspect", "--json", text, status=None)
    if result.returncode == 2:
        assert ": line " in result.stderr
    else:
        assert {COPY.name, REDUCE.name} <= {row["demangled"] for row in json.loads(result.stdout)}


@pytest.mark.parametrize("name", TEXT_WRITERS)
def test_launches_after_the_log_of_their_build_are_judged(tmp_path, name):
    text = written(tmp_path / "log", contents("sm_90.log") + TEXT_WRITERS[name]([COPY]))
    result = occ("audit", "--device", "h100-sxm", text, status=None)
    assert "of 1 distinct launch" in result.stdout


def test_a_large_table_may_have_its_header_in_another_case(rows):
    header, newline, rest = write.rocprof_csv([COPY] * 50000).partition(b"\n")
    assert len(rest) > 4 << 20
    assert figures(rows(header.lower() + newline + rest), "launches") == [(50000,)]


def test_a_kernel_may_bear_the_name_of_a_heading(rows):
    launches = [COPY, replace(COPY, name="kernel_name")]
    assert figures(rows(write.rocprof_csv(launches)), "name") == [("copy",), ("kernel_name",)]


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_recording_gets_one_line(refused, name):
    data, _ = FORMATS[name]
    ends = len(data) // 2, len(data) - 3
    if name.startswith("ncu"):
        ends = (data.rindex(b"allreduce") + 5 if name != "ncu text" else data.rindex(b"Section"),)
        ends += (data.rindex(b"96") + 1,)
    if name == "rocprof v1":
        ends = (len(data) - 12,)
    for end in ends:
        assert "truncated" in refused(data[:end])


def test_a_cut_between_the_rows_of_a_launch_is_seen(refused):
    data = FORMATS["ncu details"][0]
    assert "truncated" in refused(data[: data.index(b"\n", data.rindex(b"Registers")) + 1])


def test_a_last_line_without_its_end(rows, refused):
    assert rows(write.rocprof_csv([COPY]).rstrip())[0]["blocks"] == 7
    assert figures(rows(FORMATS["ncu raw"][0].rstrip()), *SHAPE) == SHAPES
    assert "Grid_Size_Z may be cut" in refused(
        write.rocprof_csv([replace(COPY, grid=(1, 1, 64))])[:-2]
    )


@pytest.mark.parametrize(
    "last", [COPY.name, "void (anonymous namespace)::k<(int)8>(float*)", "[CUDA memset]"]
)
def test_nsys_stats_without_its_last_line_end(rows, refused, last):
    data = write.nsys_csv([REDUCE, COPY, replace(COPY, name=last)], H100)
    if last == "[CUDA memset]":
        header, fill, *kernels, _ = data.splitlines(keepends=True)
        data = b"".join([header, *kernels, fill])
    assert rows(data.rstrip()) == rows(data)
    for end in range(len(data) - len(last) - 4, len(data) - 1):
        assert "truncated" in refused(data[:end])


def test_a_new_plain_name_without_its_line_end_may_be_cut(refused):
    assert "may be cut" in refused(write.nsys_csv([REDUCE, COPY], H100).rstrip())


def test_damage_is_named(refused):
    trace, packed = FORMATS["kineto"][0], bytearray(FORMATS["kineto.gz"][0])
    packed[-6] ^= 1
    assert "incorrect data check" in refused(bytes(packed))
    assert "bad JSON at byte" in refused(trace.replace(b'"cat": "cpu_op"', b'"cat" "cpu_op"'))
    assert "out of range" in refused(trace.replace(b'thread": 96', b'thread": -96'))
    assert "out of range" in refused(trace.replace(b'thread": 96', b'thread": 9.6'))
    assert "no valid grid" in refused(write.kineto([replace(COPY, grid=(1, -1, 1))], H100))
    assert "limit of 2^40" in refused(write.kineto([replace(COPY, grid=(2**31, 2**16, 1))], H100))
    assert "limit of 1000" in refused(b'{"traceEvents": ' + b"[" * 2000)
    assert "limit of 16 MiB" in refused(b'{"traceEvents": "' + b"x" * (17 << 20) + b'"}')
    assert "line 2: VGPR_Count" in refused(FORMATS["rocprof csv"][0].replace(b",64,32,", b",x,32,"))
    assert "line 3: damaged: the CC" in refused(FORMATS["ncu raw"][0].replace(b'"8.0"', b'"#N/A"'))
    assert "no Kernel_Name" in refused(
        FORMATS["rocprof csv"][0] + b"Total,,,,,,,1,1,1,1,1,1,1,1,1,1,1\n"
    )
    tables = write.nsys_tables(LAUNCHES, H100)
    tables["StringIds"].pop()
    assert "StringIds" in refused(write.database(tables))
    assert "corrupt" in refused(FORMATS["nsys"][0][:-512])


def test_what_holds_no_launch_says_why(refused):
    assert "shows no kernel" in refused(write.kineto([], H100))
    assert "shows no kernel" in refused(write.nsys([], H100))
    assert "neither Nsight Systems" in refused(write.database({"users": [{"id": 1}]}))
    assert "unknown schema" in refused(write.database({"rocpd_op": [{"id": 1}]}))
    tables = write.rocpd_tables(LAUNCHES, MI300X, guid="u")
    for row in tables["rocpd_kernel_dispatch_u"]:
        row["began"] = row.pop("start")
    assert "unknown rocpd schema" in refused(write.database(tables))
    summary = b"  k (1, 1, 1)x(32, 1, 1), Device 0, CC 8.6, Invocations 9\n  Metric Name Minimum\n"
    assert "--print-summary" in refused(summary)


@pytest.mark.parametrize(
    ("magic", "before", "after"),
    [
        (b"NVIDIA Tegra Profiler Report 2026@1\0", "nsys export --type sqlite", ""),
        (b"NVR\0\2\0\0\0", "ncu --import", "--csv --page raw > launches.csv"),
    ],
)
def test_a_profilers_own_report_gets_the_command_that_exports_it(tmp_path, magic, before, after):
    path = written(tmp_path / "my run; $1.rep", magic)
    command = refusal(path).partition("first: ")[2]
    assert shlex.split(command) == [*before.split(), str(path), *after.split()]
    suffix = f".{before.split()[0]}-rep"
    assert before in refusal(written(tmp_path / f"later_format{suffix}", b"\1\0\2"))


# Kineto


@pytest.mark.parametrize("before", [b"```json\n", b"// rank 0\n"])
def test_a_pasted_trace_is_told_what_to_remove(tmp_path, before):
    path = written(tmp_path / "pasted.json", before + write.kineto(LAUNCHES, H100))
    assert "remove any text around the JSON" in refusal(path)


def test_the_order_of_a_trace_does_not_matter(rows):
    launches = [replace(launch, call="hipExtModuleLaunchKernel") for launch in LAUNCHES]
    trace = write.kineto_trace(launches, MI300X)
    trace["traceEvents"] = [dict(reversed(event.items())) for event in trace["traceEvents"][::-1]]
    found = rows(json.dumps(dict(reversed(trace.items()))).encode())
    assert figures(found, *SHAPE) == SHAPES and found[0]["gpu"] == MI300X.name


def test_an_old_trace_names_no_gpu(rows):
    events = json.dumps(list(write.kineto_events(LAUNCHES)))
    events = events.replace('"kernel"', '"Kernel"').replace('SM": 2.0', 'SM": inf')
    for text in events, f'{{"traceEvents": {events}}}':
        found = rows(text.encode())
        assert figures(found, *SHAPE) == SHAPES and found[0]["arch"] is None


def test_a_long_trace_in_several_gzip_members(rows):
    launches = [
        replace(COPY, grid=(1 + i % 3, 1, 1), start=(i * 7919) % 40000) for i in range(40000)
    ]
    text = json.dumps(write.kineto_trace(launches, H100)).replace('SM": 2.0', 'SM": -nan').encode()
    found = rows(gzip.compress(text[:12345], 1) + gzip.compress(text[12345:], 1))
    assert figures(found, "blocks", "launches") == [(1, 13334), (2, 13333), (3, 13333)]


def test_a_lost_call_makes_no_second_row(rows):
    calls = "-", "cudaLaunchCooperativeKernel", "-"
    found = rows(write.kineto([replace(COPY, call=call) for call in calls], H100))
    assert figures(found, "launches", "cooperative") == [(3, True)]


def test_on_rocm_the_call_tells_the_shape(rows):
    trace = write.kineto_trace(
        [
            Launch("tensile", call="hipExtModuleLaunchKernel", device=9),
            Launch("graphed", call="hipGraphLaunch"),
            Launch("lost", call="-"),
        ],
        MI300X,
    )
    trace["traceEvents"][2]["args"]["grid"][0] = 263 * 256 + 1
    assert figures(
        rows(json.dumps(trace).encode()), "name", "blocks", "threads", "smem", "sms"
    ) == [
        ("graphed", None, None, None, 304),
        ("lost", None, 256, None, 304),
        ("tensile", 264, 256, 0, 304),
    ]


def test_events_whose_categories_were_renamed_still_count(rows):
    trace = write.kineto_trace(LAUNCHES, MI300X)
    copy = {"name": "Memcpy HtoD", "args": {"device": 0, "stream": 7, "correlation": 99}}
    trace["traceEvents"] = [event | {"cat": "x"} for event in (*trace["traceEvents"], copy)]
    assert figures(rows(json.dumps(trace).encode()), *SHAPE) == SHAPES


def test_names_stay_text(rows, tmp_path):
    found = rows(write.kineto([replace(COPY, name="=a\x1b[2Jb")] * 2, H100))
    assert figures(found, "name", "launches") == [("=a?[2Jb", 2)]
    (row,) = csv.DictReader(occ("inspect", "--csv", tmp_path / "recording").stdout.splitlines())
    assert (row["name"], row["blocks"], row["gpu"]) == ("'=a?[2Jb", "7", H100.name)


@pytest.mark.parametrize("writer", [write.kineto, write.nsys])
def test_gpus_of_one_model_share_a_row(rows, writer):
    launches = [replace(COPY, device=device) for device in (0, 1, 2, 2)]
    found = rows(writer(launches, H100, H100, A100))
    assert figures(found, "arch", "launches") == [("sm_80", 2), ("sm_90", 2)]


def test_the_traces_of_several_ranks_add_up(tmp_path):
    for rank in range(3):
        written(tmp_path / f"rank{rank}.json", write.kineto([COPY], H100))
    written(tmp_path / "clang.json", b'{"traceEvents": [{"ph": "X", "name": "Frontend"}]}')
    assert figures(inspect(tmp_path), "launches", "file") == [(3, str(tmp_path / "rank0.json"))]


def test_many_ranks_may_each_have_launches_of_their_own(tmp_path):
    for rank in range(512):
        lines = (f"k,{(600 * rank + i + 1) * 64},64\n" for i in range(600))
        written(
            tmp_path / f"{rank}.csv",
            f"Kernel_Name,Grid_Size,Workgroup_Size,\n{''.join(lines)}".encode(),
        )
    question = "--file", tmp_path, "--device", "mi300x", "--regs", 32
    assert f"{512 * 600} different launches match" in occ("fit", *question, status=1).stdout


def test_a_recording_among_builds_does_not_replace_their_kernels(tmp_path):
    written(tmp_path / "k.cubin", contents("sm_90.cubin"))
    written(tmp_path / "trace.json", write.kineto([COPY], H100))
    result = occ("inspect", "--json", tmp_path)
    assert figures(json.loads(result.stdout), "name") == figures(inspect("sm_90.cubin"), "name")
    assert "trace.json" in result.stderr
    log = written(tmp_path / "job.txt", contents("sm_90.log") + FORMATS["ncu text"][0])
    assert figures(inspect(log), "name") == figures(inspect("sm_90.log"), "name")
    assert "truncated" in refusal(written(log, log.read_bytes()[:-300]))


def test_the_table_has_the_launch(tmp_path):
    path = written(tmp_path / "run.sqlite", write.nsys([replace(COPY, cluster=7)] * 3, H100))
    title, heading, row = occ("inspect", path).stdout.splitlines()
    assert title == f"Recorded on {H100.name}"
    assert dict(zip(heading.split(), row.split())) == {
        **{"arch": "sm_90", "regs": "16", "smem": "0", "dynamic": "0", "cluster": "7"},
        **{"launches": "3", "grid": "7", "threads": "64", "kernel": "copy"},
    }


# Databases


def test_an_old_export_lacks_columns_and_tables(rows):
    tables = write.nsys_tables([replace(COPY, call="Cooperative")])
    del tables["ENUM_CUDA_KERNEL_LAUNCH_TYPE"]
    for column in "mangledName", "greenContextId", "clusterX", "clusterY", "clusterZ":
        del tables["CUPTI_ACTIVITY_KIND_KERNEL"][0][column]
    assert figures(rows(write.database(tables)), "name", "arch", "cooperative") == [
        ("copy", None, True)
    ]


def test_launch_types_are_read_from_their_table(rows):
    tables = write.nsys_tables([COPY], H100)
    for kind in tables["ENUM_CUDA_KERNEL_LAUNCH_TYPE"]:
        kind["id"] -= 1
    assert rows(write.database(tables))[0]["cooperative"]


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_database_is_left_as_it_is(tmp_path, mode):
    path = written(tmp_path / "run?mode=rw#%41.sqlite", FORMATS["nsys"][0])
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA journal_mode = {mode}")
    before = path.read_bytes(), tmp_path.stat().st_mtime_ns
    assert figures(inspect(path), *SHAPE) == SHAPES
    assert figures(inspect("-", stdin=before[0]), *SHAPE) == SHAPES
    assert (path.read_bytes(), tmp_path.stat().st_mtime_ns) == before
    assert os.listdir(tmp_path) == [path.name]


def test_what_is_still_in_a_databases_log_counts(tmp_path):
    path = written(tmp_path / "run.sqlite", write.nsys([COPY], H100))
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = wal")
        connection.execute("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET gridX = 99")
        assert inspect(path)[0]["blocks"] == 99


def test_a_view_in_a_tables_place_does_not_run(refused):
    endless = "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start FROM n) SELECT * FROM n"
    script = f"CREATE VIEW CUPTI_ACTIVITY_KIND_KERNEL AS {endless};"
    assert "shows no kernel" in refused(write.database(write.nsys_tables([], H100), script))


def test_the_processes_of_a_merged_rocpd_stay_apart(rows):
    one = write.rocpd_tables([COPY], MI300X, guid="a")
    other = write.rocpd_tables([REDUCE], MI350X, guid="b")
    joined = {name[:-2]: one[name] + other[name[:-1] + "b"] for name in one}
    for tables in one | other, joined:
        found = figures(rows(write.database(tables)), "demangled", "arch")
        assert found == [(COPY.name, "gfx942"), (REDUCE.name, "gfx950")]


# Nsight Compute


def test_numbers_in_another_locale(rows):
    text = write.ncu_text([Launch("k", (2000, 1, 1), dynamic=32768)], A100)
    text = text.replace(b" (2000, 1, 1)x(256, 1, 1)", b", 2021-Mar-04 12:00:00")
    found = rows(text.replace(b"32.77", b"32,77").replace(b"2,000", b"2.000"))
    assert figures(found, "name", "blocks", "threads", "smem") == [("k", 2000, 256, 32770)]


def test_lines_with_a_prefix(rows):
    lines = FORMATS["ncu text"][0].splitlines(keepends=True)
    found = rows(b"".join(b"2026-01-02T03:04:05Z " + line for line in lines))
    assert figures(found, *SHAPE) == SHAPES and found[0]["regs"] == 96


@pytest.mark.parametrize(("blocks", "sms"), [(2781, 108), (40, None)])
def test_the_waves_tell_the_sms_where_they_are_precise_enough(rows, blocks, sms):
    waves = f"Waves Per SM  {blocks / (8 * 108):.2f}\n    Theoretical Active Warps per SM  warp  64"
    text = write.ncu_text([Launch("k", (blocks, 1, 1))], A100).decode()
    line = next(line for line in text.splitlines() if "# SMs" in line)
    assert rows(text.replace(line, f"    {waves}").encode())[0].get("sms") == sms


# rocprofv3


def test_the_agents_come_from_the_file_beside_a_csv(tmp_path):
    path = written(tmp_path / "42_kernel_trace.csv", write.rocprof_csv([replace(COPY, device=1)]))
    written(tmp_path / "42_agent_info.csv", write.rocprof_agent_info(MI350X, MI300X))
    assert figures(inspect(path), "arch", "gpu", "sms") == [("gfx942", MI300X.name, 304)]


def test_a_table_of_counters_has_several_rows_for_a_dispatch(rows):
    header = (
        "Dispatch_Id",
        "Grid_Size",
        "Kernel_Name",
        "Workgroup_Size",
        "VGPR_Count",
        "Counter_Name",
    )
    lines = [(id, 1024, "k(int) (.kd)", 64, 8, name) for id in (1, 2) for name in ("SQ", "TCC")]
    assert figures(rows(write.table([header, *lines])), *SHAPE) == [("k(int)", 16, 64, 2)]


@pytest.mark.parametrize(
    ("gpu", "vgprs", "agprs", "regs", "sms"),
    [
        (MI300X, 100, 28, 128, 304),
        (Gpu("AMD Instinct MI100", 9, 0, 120, "gfx908"), 100, 100, 100, 120),
        (MI350X, 100, 28, 128, 256),
        (MI350X, 100, 0, 200, 256),  # from a release that counts gfx950's in steps of 4, not 8
        (Gpu("Radeon RX 7900 XTX", 11, 0, 96, "gfx1100"), 104, 0, 104, 48),
    ],
)
def test_registers_and_sms_are_counted_as_the_architecture_does(rows, gpu, vgprs, agprs, regs, sms):
    (row,) = rows(write.rocprof_json([Launch("k", regs=vgprs + agprs, agprs=agprs)], gpu))
    assert (row["regs"], row["sms"]) == (regs, sms)
