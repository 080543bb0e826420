"""occ sweep in each of its forms."""

import csv
from xml.etree import ElementTree

import pytest
from harness import occ, occ_json
from standin import gpu

# On an A100, 8 warps a block share 65,536 registers in steps of 8 a thread.
A100 = "sweep --device a100 --threads 256 --regs 72"
CLIFFS = [32, 40, 48, 64, 80, 128]


def labels(text):
    return [node.text for node in ElementTree.fromstring(text).findall(".//{*}text")]


def test_the_terminal_marks_the_current_step():
    rows = occ(f"{A100} --over regs").stdout.splitlines()[5:]
    assert [int(row[1:].split()[0]) for row in rows] == [*CLIFFS, 256]
    assert [row.split()[:3] for row in rows if row.startswith(">")] == [[">", "80", "3"]]
    assert occ(A100).stdout.count("\n>") == 3


def test_csv_covers_each_resource_without_gaps():
    rows = list(csv.DictReader(occ(f"{A100} --csv --blocks 400").stdout.splitlines()))
    for over, first, last in ("regs", 1, 256), ("threads", 1, 1024), ("smem", 0, 163 * 1024):
        own = [row for row in rows if row["over"] == over]
        assert [int(row["from"]) for row in own] + [last + 1] == [first] + [
            int(row["to"]) + 1 for row in own
        ]
        (current,) = (row for row in own if row["current"] == "1")
        assert (current["capacity"], current["verdict"]) == ("324", "does_not_fit")


def test_the_svg_labels_cliffs_point_and_grid(tmp_path):
    occ(f"{A100} --over regs --blocks 400 --svg", tmp_path / "a.svg")
    found = labels((tmp_path / "a.svg").read_text())
    assert {*map(str, CLIFFS), "now 72: 37.5%", "now 72: 324 blocks", "grid of 400"} <= set(found)


@pytest.mark.parametrize(
    "flags",
    [
        "--device gfx942",
        "--device sm_109 --sms 100",
        "--device h20 --cluster 4",
        "--device t4 --smem 1M",
        "--device rx-9070-xt --cu-mode",
    ],
)
def test_odd_cases_still_draw(flags):
    text = occ(f"sweep --threads 256 --regs 72 {flags} --svg -").stdout
    assert "nan" not in text and "inf" not in text
    assert sum(label.startswith("Occupancy by") for label in labels(text)) == 3


def test_a_name_with_what_xml_bars_still_gives_an_svg(serve):
    daemon = serve(gpu("h100", name="A<&\ufffe\uffff\x01 \u00e9\ufffd"))
    title = labels(daemon.occ("sweep --threads 256 --regs 72 --svg -").stdout)[0]
    assert title.startswith("A<&??????? \u00e9\ufffd")


def test_the_swept_figure_may_be_left_out():
    (curve,) = occ_json("sweep --device a100 --threads 256 --over regs")["curves"]
    assert [step["to"] for step in curve["steps"]] == [*CLIFFS, 256]


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    assert "missing/a.svg" in occ(f"{A100} --svg", tmp_path / "missing/a.svg", status=2).stderr
