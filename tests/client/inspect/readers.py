"""Runs occ on the fixtures, and reads the same files with the vendors' own tools."""

import json
import os
import re
import subprocess
from pathlib import Path

from harness import OCC

FIXTURES = Path(os.environ["OCCD_FIXTURE_DIR"])
WHEELS = Path(os.environ["OCCD_NVIDIA_WHEELS"])
H100 = "--device", "h100-sxm"


def occ(*arguments, status=0, stdin=b""):
    result = subprocess.run(
        [OCC, *map(str, arguments)], cwd=FIXTURES, input=stdin, capture_output=True, timeout=300
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert status in (None, result.returncode), result.stdout[-2000:] + result.stderr
    return result


def ask(command, *arguments, **options):
    return json.loads(occ(command, "--json", *arguments, **options).stdout)


def inspect(*arguments, **options):
    return ask("inspect", *arguments, **options)


def by_name(*arguments, **options):
    rows = inspect(*arguments, **options)
    assert len({row["name"] for row in rows}) == len(rows)
    return {row["name"]: row for row in rows}


def figures(rows, *keys):
    return sorted(tuple(row.get(key) for key in keys) for row in rows)


def refusal(path, *arguments):
    """The cause, from the one line that a bad file gets."""
    result = occ(*(arguments or ("inspect", path)), status=2)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert f"{path}: " in line
    return line.partition(f"{path}: ")[2]


def tool(*command):
    return subprocess.check_output(list(map(str, command)), cwd=FIXTURES, text=True)


def contents(name):
    return (FIXTURES / name).read_bytes()


def written(path, data):
    path.write_bytes(data)
    return path


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


def host_object(tmp_path, data, section=".rodata"):
    path, blob = tmp_path / "host.o", written(tmp_path / "blob", data)
    tool("llvm-objcopy-22", f"--add-section={section}={blob}", "host_only.o", path)
    return path


def cuobjdump(path, *options):
    """(name, arch, regs, static_smem, stack) of each kernel in a linked file."""
    rows, arch, name = [], None, None
    for line in tool(WHEELS / "bin/cuobjdump", "-res-usage", *options, path).splitlines():
        if line.startswith("arch = "):
            arch = line.split()[-1]
        elif line.startswith(" Function "):
            name = line[len(" Function ") : -1]
        elif line.startswith("  REG:") and "CONSTANT[0]" in line:
            regs, stack, shared = map(int, re.findall(r"\d+", line)[:3])
            reserve = 1024 if shared and int(re.search(r"\d+", arch)[0]) >= 90 else 0
            rows.append((name, arch, regs, shared - reserve, stack))
    return sorted(rows)


def ptxas(log):
    """(name, arch, regs, static_smem, stack, barriers) of each kernel, and who spills."""
    rows, spilling = [], set()
    for entry in (FIXTURES / log).read_text().split("Compiling entry function ")[1:]:

        def number(pattern, entry=entry):
            return int((re.search(r"(\d+) " + pattern, entry) or [0, 0])[1])

        name, arch = re.findall(r"'(.*?)'", entry)[:2]
        units = "registers", "bytes smem", "bytes stack frame", "barriers"
        rows.append((name, arch, *map(number, units)))
        if number("bytes spill stores"):
            spilling.add((name, arch))
    return sorted(rows), spilling


AMD_KEYS = {
    "name": ".name",
    "regs": ".vgpr_count",
    "agprs": ".agpr_count",
    "sgprs": ".sgpr_count",
    "static_smem": ".group_segment_fixed_size",
    "stack": ".private_segment_fixed_size",
    "spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "max_threads": ".max_flat_workgroup_size",
    "wave": ".wavefront_size",
}


def readelf(path):
    """Each kernel's metadata, under occ's keys."""
    kernels = {}
    for entry in re.split(r"^  - (?=\.)", tool("llvm-readelf-22", "--notes", path), flags=re.M)[1:]:
        fields = dict(re.findall(r"^(?:    )?(\.\w+): +(\S+)$", entry, flags=re.M))
        kernels[fields[".name"]] = {
            ours: fields[theirs] if ours == "name" else int(fields[theirs])
            for ours, theirs in AMD_KEYS.items()
            if theirs in fields
        }
    return kernels


def descriptors(path):
    """Each kernel's (VGPRs, SGPRs), as LLVM disassembles its descriptor."""
    text = tool("llvm-objdump-22", "-D", "-j", ".rodata", path)
    pattern = r"\.amdhsa_kernel (\S+).*?next_free_vgpr (\d+).*?next_free_sgpr (\d+)"
    return {name: (int(v), int(s)) for name, v, s in re.findall(pattern, text, flags=re.S)}


def check_amd_rows(rows, path, described=None):
    """The metadata's figures, unless the descriptor asks for more than their rounding."""
    expected, described = readelf(path), described or descriptors(path)
    assert expected and {row["name"] for row in rows} == set(expected) == set(described)
    for row in rows:
        wanted = expected[row["name"]]
        unified = row["arch"] in ("gfx90a", "gfx942", "gfx9-4-generic")
        steps = 8 if unified or wanted["wave"] == 32 else 4, 8
        for key, asked, step in zip(("regs", "sgprs"), described[row["name"]], steps, strict=True):
            if asked - step >= max(wanted[key], 1):
                wanted[key] = asked
        assert {key: row.get(key) for key in wanted} == wanted, row["name"]
