"""The ctypes declarations, held against occd.h by the C compiler."""

import ctypes
import os
import re
import subprocess

import occd
import pytest
from harness import SOURCE
from occd import _abi, _connection, _errors, _inspect_abi, _query

LIBRARY = SOURCE / "client/lib"
READERS = SOURCE / "client/inspect"
HEADERS = (LIBRARY / "occd.h").read_text() + (READERS / "occd_inspect.h").read_text()
HEADER = re.sub(r"/\*.*?\*/", "", HEADERS, flags=re.S)
STRUCTS = [_abi.Device, _abi.Query, _abi.Step]
STRUCTS += [_inspect_abi.Source]
# Of these the package may know only the first members: the library makes them, or is told the size.
OPEN_ENDED = [
    getattr(_inspect_abi, name)
    for name in [
        "Failure",
        "Kernel",
        "Search",
        "Listing",
        "Filled",
        "Rating",
        "RecordedGpu",
        "LaunchRecord",
    ]
]
MEMBER = r"(\w+)(?:\[\w+\])?[,;]"
SCALARS = {
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_uint: "unsigned",
    ctypes.c_double: "double",
    ctypes.c_char_p: "const char *",
}


@pytest.fixture
def evaluate(tmp_path):
    """The value of each C expression."""

    def run(expressions):
        lines = "".join(f'printf("%lld\\n", (long long)({e}));\n' for e in expressions)
        source = f'#include <stdio.h>\n#include "occd_inspect.h"\nint main(void) {{\n{lines}}}\n'
        command = [
            os.environ.get("OCCD_C_COMPILER", "cc"),
            "-xc",
            "-",
            f"-I{LIBRARY}",
            f"-I{READERS}",
        ]
        subprocess.run([*command, "-o", tmp_path / "a"], input=source, text=True, check=True)
        return dict(zip(expressions, map(int, subprocess.check_output(tmp_path / "a").split())))

    return run


def c_name(struct):
    return "struct occd" + re.sub("[A-Z]", r"_\g<0>", struct.__name__).lower()


def c_type(kind):
    if kind in SCALARS:
        return SCALARS[kind]
    if issubclass(kind, ctypes.Array):
        return f"{c_type(kind._type_)}[{kind._length_}]"
    if issubclass(kind, ctypes.Structure):
        return c_name(kind)
    return f"{c_type(kind._type_)} const *"


@pytest.mark.parametrize("struct", STRUCTS + OPEN_ENDED, ids=c_name)
def test_a_struct_has_the_headers_members_types_and_offsets(struct, evaluate):
    body = re.search(rf"{c_name(struct)} {{(.*?)}};", HEADER, re.S)[1]
    body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body)  # a pointer to a function
    known, declared = [name for name, _ in struct._fields_], re.findall(MEMBER, body)
    if struct in OPEN_ENDED:
        assert known == declared[: len(known)]
        expected = {}
    else:
        assert known == declared
        expected = {f"sizeof({c_name(struct)})": ctypes.sizeof(struct)}
    for name, kind in struct._fields_:
        member = f"(({c_name(struct)} *)0)->{name}"
        expected[f"offsetof({c_name(struct)}, {name})"] = getattr(struct, name).offset
        expected[f"sizeof({member})"] = ctypes.sizeof(kind)
        if kind not in (ctypes.c_int, ctypes.c_void_p):  # which stand for enums and handles too
            expected[f"__builtin_types_compatible_p(__typeof__({member}), {c_type(kind)})"] = 1
    assert evaluate(expected) == expected


def test_a_blank_query_is_the_headers(evaluate):
    blank = _query.build({})
    expected = {
        f"((struct occd_query)OCCD_QUERY_INIT).{name}": getattr(blank, name) or 0
        for name, _ in _abi.Query._fields_
    }
    assert evaluate(expected) == expected


def test_constants_are_the_headers(evaluate):
    def by_name(table):
        return {name: number for number, name in table.items()}

    enums = {
        "vendor": ("", by_name(_abi.VENDORS)),
        "origin": ("ORIGIN_", by_name(_abi.ORIGINS)),
        "basis": ("BASIS_", by_name(_abi.BASES)),
        "verdict": ("", {"no_verdict": 0, **by_name(_abi.VERDICTS)}),
        "resource": ("", by_name({**_abi.RESOURCES, 5: "block_slots"})),
        "launch": ("", _abi.LAUNCHES),
        "axis": ("OVER_", _abi.AXES),
    }
    expected = {"OCCD_UNSET": _abi.UNSET, "OCCD_LIST_LOCAL": False, "OCCD_LIST_CATALOG": True}
    expected["OCCD_AS_SHOWN"] = _inspect_abi.AS_SHOWN
    expected |= {f"OCCD_ROWS_{name.upper()}": rows for name, rows in _inspect_abi.ROWS.items()}
    for enum, (prefix, table) in enums.items():
        own = {f"OCCD_{prefix}{name.upper()}": number for name, number in table.items()}
        body = re.search(rf"enum occd_{enum} {{(.*?)}};", HEADER, re.S)[1]
        assert set(own) == set(re.findall(r"OCCD_\w+", body))
        expected.update(own)
    for name in ("ABSENT", "TIMEOUT", "CONNECTION"):
        expected[f"OCCD_ERROR_{name}"] = getattr(_errors, name)
    assert evaluate(expected) == expected


def test_error_codes_have_their_classes(evaluate):
    classes = {
        "INVALID": occd.InvalidQuery,
        "UNKNOWN_DEVICE": occd.UnknownDevice,
        "NO_GPU": occd.NoGPU,
        "AMBIGUOUS": occd.AmbiguousDevice,
        "LIMIT": occd.LimitExceeded,
        "DENIED": occd.Unavailable,
        "TIMEOUT": occd.Timeout,
        "FAILED": occd.Error,
    }
    codes = evaluate([f"OCCD_ERROR_{name}" for name in classes]).values()
    assert [type(_errors.from_code(code, b"")) for code in codes] == list(classes.values())


def test_prototypes_have_the_headers_arguments():
    def shape(declaration):
        if "*" in declaration:
            return "pointer"
        return next((word for word in ("void", "size_t") if word in declaration.split()), "int")

    shapes = {None: "void", ctypes.c_int: "int", ctypes.c_uint: "int", ctypes.c_size_t: "size_t"}
    for name, kinds in {**_abi.PROTOTYPES, **_inspect_abi.PROTOTYPES}.items():
        result, arguments = re.search(rf"^(.*?){name}\(([^)]*)\);", HEADER, re.M).groups()
        declared = [result, *(part for part in arguments.split(",") if part != "void")]
        assert [shapes.get(kind, "pointer") for kind in kinds] == [*map(shape, declared)], name


def test_every_variable_that_the_library_reads_is_passed_on():
    sources = "".join(path.read_text() for path in LIBRARY.glob("*.c"))
    read = set(re.findall(r'"((?:CUDA|HIP|HSA|NVIDIA|ROCR?|GPU)_[A-Z_]+)"', sources))
    assert {name.decode() for name in _connection.VARIABLES} == read
