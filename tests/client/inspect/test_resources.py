"""occ resources. The numbered tests are the ten faults of RCCL's resource_summary.py."""

import json
import re

import pytest
from readers import FIXTURES, occ, refusal

KEYS = (
    "vgpr_count",
    "agpr_count",
    "sgpr_count",
    "private_segment_fixed_size",
    "group_segment_fixed_size",
    "vgpr_spill_count",
    "sgpr_spill_count",
)
DISPATCHER = "dispatcher_gfx942.s"
TABLE, SYMBOL, ALONE = "_Z13through_tablePi", "_Z14through_symbolPi", "_Z14self_containedPi"
# `heavy` in dispatcher.hip clobbers v99, a31 and s60: the file provides for exactly that.
HEAVY = 132, 32, 67


@pytest.fixture
def functions(tmp_path):
    """Writes a file for each NAME=(figures in the order of KEYS), and gives the directory."""
    directory = tmp_path / "resources"
    directory.mkdir()

    def write(**profiles):
        for name, profile in profiles.items():
            figures = dict(zip(KEYS, profile + (0,) * (len(KEYS) - len(profile)), strict=True))
            content = {key: value for key, value in figures.items() if value is not None}
            (directory / f"{name}.json").write_text(json.dumps({"function_name": name} | content))
        return directory

    return write


@pytest.fixture
def edited(tmp_path):
    """The dispatcher with the first value of each key replaced, which is the first kernel's."""

    def edit(values, name=DISPATCHER):
        text = (FIXTURES / name).read_text()
        for key, value in values.items():
            text, count = re.subn(rf"({re.escape(key)}) .*", rf"\1 {value}", text, count=1)
            assert count
        (tmp_path / "edited.s").write_text(text)
        return tmp_path / "edited.s"

    return edit


def report(*arguments, status=0):
    result = json.loads(occ("resources", "--json", *arguments, status=status).stdout)
    result["kernels"] = {k["name"]: k for k in result.get("dispatcher", {}).get("kernels", [])}
    return result


def outdated(checks):
    return {key: check["needed"] for key, check in checks.items() if check["status"] != "OK"}


def values(result, part, key):
    return [kernel[part][key]["value"] for kernel in result["kernels"].values()]


def warned(result, *parts):
    return any(all(part in warning for part in parts) for warning in result["warnings"])


def test_functions_are_grouped_heaviest_first(functions):
    directory = functions(a=(64, 0, 30), b=(128, 0, 20), c=(64, 0, 30), d=(64, 0, 30, 16))
    result = report(directory)
    assert [group["functions"] for group in result["groups"]] == [["b"], ["d"], ["a", "c"]]
    assert [result["maximums"][key] for key in KEYS[:5]] == [128, 0, 30, 16, 0]
    assert result["warnings"] == []
    assert re.search(r"128 +0 +20 .* b\n.* d\n.* a\n +c\n", occ("resources", directory).stdout)


def test_spills_and_mixed_lds_are_warned_of(functions):
    result = report(functions(a=(64, 0, 30, 8, 64, 2, 0), b=(64, 0, 30, 0, 128, 0, 5)))
    assert warned(result, "VGPR spills: a") and warned(result, "SGPR spills: b")
    assert warned(result, "mixed LDS", "128")


def test_an_update_is_followed_by_ok(functions, edited):
    directory = functions(big=(256, 64, 102, 48, 1024))
    result = report(directory, DISPATCHER, status=1)
    kernel = result["kernels"][TABLE]
    scratch = {"private_segment_fixed_size": 48}
    assert outdated(kernel["descriptor"]) == scratch | {
        "next_free_vgpr": 256,
        "accum_offset": 192,
        "next_free_sgpr": 96,
    }
    assert outdated(kernel["metadata"]) == scratch | {
        "vgpr_count": 256,
        "agpr_count": 64,
        "sgpr_count": 102,
    }
    changes = {f".amdhsa_{key}": value for key, value in outdated(kernel["descriptor"]).items()}
    changes |= {f".{key}:": value for key, value in outdated(kernel["metadata"]).items()}
    symbols = outdated(result["dispatcher"]["symbols"])
    changes |= {f".set {key},": value for key, value in symbols.items()}
    result = report(directory, edited(changes), status=1)
    kernel = result["kernels"][TABLE]
    assert not outdated(kernel["descriptor"]) and not outdated(kernel["metadata"])
    assert not outdated(result["dispatcher"]["symbols"])


def test_a_kernel_that_calls_nothing_needs_nothing(functions):
    kernel = report(functions(big=(256, 0, 90)), DISPATCHER, status=1)["kernels"][ALONE]
    assert not kernel["calls"] and not outdated(kernel["descriptor"])


def test_assembly_without_expressions(functions):
    result = report(functions(big=(200, 0, 40)), "clang14.s", status=1)
    assert outdated(result["kernels"][TABLE]["descriptor"])["next_free_vgpr"] == 200
    assert result["dispatcher"]["symbols"] == {}


def test_1_each_kernel_has_its_own_lds(functions):
    result = report(functions(f=(8, 0, 16, 0, 4096)), DISPATCHER, status=1)
    assert values(result, "metadata", "group_segment_fixed_size") == [1024, 4096, 16384]
    (warning,) = (warning for warning in result["warnings"] if "LDS" in warning)
    assert "through_table" in warning


def test_2_the_first_key_of_a_kernel_is_read(functions):
    assert values(report(functions(f=HEAVY), DISPATCHER), "metadata", "agpr_count") == [32, 32, 0]


def test_3_arguments_are_not_kernels(functions):
    assert re.search(r"\.name: +gamma", (FIXTURES / "named_arguments.s").read_text())
    result = report(functions(f=(1, 0, 6)), "named_arguments.s")
    assert list(result["kernels"]) == ["first", "second"]
    assert values(result, "metadata", "group_segment_fixed_size") == [1024, 2048]


def test_4_symbolic_values_are_compared(functions, edited):
    path = edited({".set amdgpu.max_num_vgpr,": "max(.L_Z5heavyPi.num_vgpr, 2*70)"})
    result = report(functions(f=(160, 0, 20)), path, status=1)
    assert values(result, "descriptor", "next_free_vgpr")[:2] == [172, 172]
    assert result["dispatcher"]["symbols"]["amdgpu.max_num_vgpr"] == {
        "value": 140,
        "needed": 160,
        "status": "NEEDS UPDATE",
    }


@pytest.mark.parametrize(
    ("arch", "profile"),
    [("gfx942", HEAVY), ("gfx908", (100, 32, 67)), ("gfx1100", (100, None, 63))],
)
def test_5_symbols_are_compared_in_their_own_units(functions, arch, profile):
    assert not report(functions(f=profile), f"dispatcher_{arch}.s")["needs_update"]


def test_5_rounding_and_the_sgpr_cap_ask_for_no_update(functions, edited):
    path = edited({".set amdgpu.max_num_vgpr,": 97, ".set amdgpu.max_num_sgpr,": 102})
    result = report(functions(f=(132, 32, 112)), path, status=1)
    assert not outdated(result["dispatcher"]["symbols"])
    assert not outdated(result["kernels"][TABLE]["descriptor"])


def test_6_a_unified_file_holds_both_maximums(functions):
    directory = functions(plain=(200, 0, 20), matrix=(128, 96, 20))
    assert report(directory)["maximums"]["next_free_vgpr"] == 296
    kernel = report(directory, DISPATCHER, status=1)["kernels"][TABLE]
    assert outdated(kernel["descriptor"]) == {"next_free_vgpr": 296, "accum_offset": 200}
    assert report(directory, "--arch", "gfx908")["maximums"]["next_free_vgpr"] == 200


def test_6_the_kernels_own_offset_counts(functions):
    kernel = report(functions(matrix=(104, 96, 20)), DISPATCHER, status=1)["kernels"][TABLE]
    assert outdated(kernel["descriptor"]) == {"next_free_vgpr": 100 + 96}


def test_7_descriptor_and_metadata_are_compared(functions, edited):
    path = edited({".vgpr_count:": 200, ".amdhsa_private_segment_fixed_size": 64})
    result = report(functions(f=HEAVY), path, status=1)
    assert outdated(result["kernels"][TABLE]["descriptor"]) == {"next_free_vgpr": 200}
    assert outdated(result["kernels"][TABLE]["metadata"]) == {"private_segment_fixed_size": 64}
    assert warned(result, "self_contained", "by its descriptor")


def test_8_the_exit_status_tells(functions):
    directory = functions(f=HEAVY)
    assert "NEEDS UPDATE" not in occ("resources", directory, DISPATCHER).stdout
    assert "No such file" in refusal("absent.s", "resources", directory, "absent.s")
    functions(g=(8, 0, 68))
    assert re.search(
        r"67 +NEEDS UPDATE.* 68", occ("resources", directory, DISPATCHER, status=1).stdout
    )


def test_8_a_missing_key_is_not_zero(functions):
    directory = functions(f=(8, 0, 16, None))
    assert warned(report(directory, DISPATCHER, status=3), "private_segment_fixed_size is missing")
    functions(g=(None, 0, 16))
    assert "vgpr_count" in refusal(directory / "g.json", "resources", directory)


def test_9_only_functions_count(functions):
    directory = functions(f=(8, 0, 16))
    maximums = {"vgpr_count": 500, "sgpr_count": 99, "next_free_vgpr": 500, "accum_offset": 4}
    (directory / "aggregate.json").write_text(json.dumps(maximums))
    (directory / "compile_commands.json").write_text("[]")
    nameless = {"vgpr_count": 9, "sgpr_count": 9, "vgpr_spill_count": 1}
    (directory / "nameless.json").write_text(json.dumps(nameless), encoding="utf-8-sig")
    result = report(directory)
    assert result["maximums"]["vgpr_count"] == 9
    assert warned(result, "aggregate.json and 1 more") and warned(result, "spills: nameless")


@pytest.mark.parametrize(
    "content", ["", '{"vgpr_count": 1', '{"function_name": "f", "vgpr_count": -1, "sgpr_count": 1}']
)
def test_9_bad_json_is_named(functions, content):
    path = functions(f=HEAVY) / "bad.json"
    path.write_text(content)
    assert re.search("bad JSON|whole number", refusal(path, "resources", path.parent))


def test_10_names_are_the_kernels_own_and_occupancy_is_given(functions):
    directory = functions(f=(256, 0, 67))
    assert "through_table(int*)" in occ("resources", directory, DISPATCHER, status=1).stdout
    kernel = report(directory, DISPATCHER, status=1)["kernels"][TABLE]
    # A SIMD has 512 registers: 3 waves of 132, or 1 of 256 + 32. A block has a wave on each.
    assert kernel["occupancy"]["blocks_per_sm"] == 3
    assert kernel["updated_occupancy"]["blocks_per_sm"] == 1


def test_10_mixed_targets_are_noticed(functions, tmp_path):
    directory = functions(cdna=HEAVY)
    rdna = "dispatcher_gfx1100.s"
    assert "mixed targets" in refusal(rdna, "resources", directory, rdna)
    both = tmp_path / "both.s"
    both.write_text((FIXTURES / DISPATCHER).read_text() + (FIXTURES / rdna).read_text())
    assert "mixed targets" in refusal(both, "resources", directory, both)
    assert warned(report(functions(rdna=(8, None, 8))), "mixed", "rdna")


def test_a_directory_without_functions_is_refused(functions):
    assert "no JSON file" in refusal(functions(), "resources", functions())


def test_a_block_that_the_update_makes_too_large_is_warned_of(functions, edited):
    """At 256 registers a SIMD holds two waves, and a CU 8 of 64 threads."""
    path = edited({".max_flat_workgroup_size:": 1024})
    result = report(functions(f=(224, 0, 67)), path, status=1)
    assert warned(result, "through_table", "1024 threads", "512")


def test_a_typed_block_size_and_target(functions):
    directory = functions(f=HEAVY)
    occupancy = report(directory, DISPATCHER, "--threads", 64)["kernels"][TABLE]["occupancy"]
    assert (occupancy["threads"], occupancy["blocks_per_sm"]) == (64, 3 * 4)
    arguments = "resources", directory, DISPATCHER, "--arch", "gfx90a"
    assert "mixed targets" in refusal(DISPATCHER, *arguments)


def test_agprs_that_no_function_states_are_not_taken_as_none(functions):
    result = report(functions(f=(100, None, 60)), DISPATCHER, status=3)
    assert any("agpr_count is missing" in warning for warning in result["warnings"])


@pytest.mark.parametrize("nest", [lambda f: [f], lambda f: {"big": f}])
def test_functions_that_share_a_file_are_not_passed_over(functions, nest):
    directory = functions(f=HEAVY)
    (directory / "more.json").write_text(json.dumps(nest({"vgpr_count": 500, "sgpr_count": 60})))
    assert "a file of its own" in occ("resources", directory, DISPATCHER, status=2).stderr
