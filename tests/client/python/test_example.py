"""The Triton example, against what occ reads from its binaries, and the manual."""

import re

from harness import SOURCE

EXAMPLE = SOURCE / "docs/examples/triton_persistent_grid.py"
DEVICES = ["h100-sxm", "b200", "mi300x"]


def test_the_grid_is_the_largest_that_fits(python, serve, tmp_path):
    cache = tmp_path / "triton"
    code = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    variables = {"TRITON_HOME": str(tmp_path), "TRITON_CACHE_DIR": str(cache)}
    lines = python(code, EXAMPLE, *DEVICES, env=variables).splitlines()

    daemon = serve()
    answers = [
        daemon.occ_json("occupancy --kernel tile_products --file", cache, "--device", device)
        for device in DEVICES
    ]
    assert all(answer["capacity"] > 0 for answer in answers)
    # On the B200 the kernel uses tensor memory, which its blocks may or may not share.
    assert [answer["capacity"] == answer["capacity_max"] for answer in answers] == [
        True,
        False,
        True,
    ]
    assert lines == [f"{d}: grid=({a['capacity']},)" for d, a in zip(DEVICES, answers)]


def test_the_manuals_code_runs(python):
    blocks = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/libraries.md").read_text(), re.S)
    assert blocks and python("".join(blocks)) == ""
