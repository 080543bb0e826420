"""occ slurm plan. At 96 registers an SM holds two blocks of 256 threads."""

import json

import pytest
from harness import occ
from standin import gpu, mig

KERNEL = "threads=256,regs=96"


@pytest.fixture
def plan(serve, tmp_path):
    """plan({"names of nodes": [cards]}, sinfo's lines, --occd-fit) gives what occ prints."""

    def ask(nodes, sinfo, option, *more, status=0):
        for names, cards in nodes.items():
            export = json.loads(serve(*cards).occ("export").stdout)
            for name in names.split():
                (tmp_path / f"{name}.json").write_text(json.dumps({**export, "node": name}))
        result = occ("slurm plan --inventory", tmp_path, option, *more, input=sinfo, status=status)
        return (
            result.stdout.strip().split(";")[1:] if status == 0 else result.stdout + result.stderr
        )

    return ask


def test_a_blocks_dimensions_reach_the_placement(plan):
    option = "threads=1x1x128,regs=32,blocks=1"
    assert "third dimension" in plan({"n1": [gpu("h100")]}, "n1 gpu:1 (null)\n", option, status=1)


def test_nodes_that_are_alike_share_a_list(plan):
    names = "g8 g9 g10 g11 g13 r01 r02 r1 big"
    sinfo = "".join(f"{name} gpu:1 (null)\r\n" * 2 for name in names.split())
    assert plan({names: [gpu("h100")]}, sinfo, f"{KERNEL},blocks=264") == [
        "nodes=g[8-11,13],r[1,01-02],big fits=:1 others=0 features="
    ]


@pytest.mark.parametrize(
    ("gres", "expected"),
    [
        ("gpu:h20:1(S:0,1),gpu:H100:1(S:2)", "fits=H100:1 others=1"),
        ("gpu:h100:1", "fits=h100:1 others=0"),
        ("gpu:nvidia:1,gpu:nvidia_h100:1,nic:no_consume:4K", "fits=nvidia_h100:1 others=1"),
    ],
)
def test_a_sites_own_types_are_matched_by_name(plan, gres, expected):
    nodes = {"n": [gpu("h20"), gpu("h100")]}
    assert plan(nodes, f"n {gres} a,b\n", f"{KERNEL},blocks=200") == [
        f"nodes=n {expected} features=a,b"
    ]


@pytest.mark.parametrize(
    "sinfo", ["n gpu:2", "n gpu:nvidia:2", "n gpu:big:1,gpu:small:1", "n gpu:h100:2", "m gpu:1", ""]
)
def test_a_card_that_slurm_cannot_single_out_is_not_offered(plan, sinfo):
    output = plan({"n": [gpu("h20"), gpu("h100")]}, sinfo, f"{KERNEL},blocks=200", status=3)
    assert "Slurm cannot be asked for just those GPUs" in output


def whole_and_mig(model, large, small):
    return {"n": [gpu(model), mig(model, ("3g.40gb", large), *[("1g.10gb", small)] * 2)]}


@pytest.mark.parametrize(
    ("model", "whole", "large", "small"),
    [
        ("h100", "h100_80gb_hbm3", "3g.40gb", "1g.10gb"),
        ("h100", "h100", "nvidia_h100_80gb_hbm3_3g.40gb", "nvidia_h100_80gb_hbm3_1g.10gb"),
        ("h100", "nvidia_h100_80gb_hbm3", "mig_3g", "1g"),
        ("a100", "a100", "a100_3g.40gb", "a100_1g.10gb"),
        ("a100", "nvidia_a100-sxm4-80gb", "nvidia_a100_3g.39gb", "nvidia_a100_1g.10gb"),
    ],
)
def test_whole_gpus_and_mig_on_one_node(plan, model, whole, large, small):
    nodes, sinfo = whole_and_mig(model, 42, 14), f"n gpu:{whole}:1,gpu:{large}:1,gpu:{small}:2"
    assert plan(nodes, sinfo, f"{KERNEL},blocks=85") == [
        f"nodes=n fits={whole}:1 others=3 features="
    ]
    assert plan({}, sinfo, f"{KERNEL},blocks=84") == [
        f"nodes=n fits={whole}:1,{large}:1 others=2 features="
    ]


@pytest.mark.parametrize("instances", ["", ",gpu:hbm3_3g.40gb:1,gpu:hbm3_1g.10gb:1"])
def test_an_instance_without_a_type_left_may_get_the_whole_cards(plan, instances):
    nodes = whole_and_mig("h100", 60, 16)
    output = plan(nodes, f"n gpu:h100:1{instances}", f"{KERNEL},blocks=200", status=3)
    assert "Slurm cannot be asked for just those GPUs" in output


def test_a_gpu_that_the_export_lacks_is_not_taken_to_fit(plan):
    assert plan({"m n": [gpu("h100")]}, "m gpu:1\nn gpu:2\n", f"{KERNEL},blocks=1") == [
        "nodes=m fits=:1 others=0 features="
    ]


def test_without_slurms_list_whole_nodes_are_offered(plan):
    nodes = {"m": [gpu("h100"), gpu("a100")], "n": [gpu("h100"), gpu("h20")]}
    assert plan(nodes, "", f"{KERNEL},blocks=200") == ["nodes=m fits=:2 others=0"]


def test_the_least_mps_count_of_each_node(plan):
    # 100 blocks take 50 SMs: 38% of 132, 47% of 108 and 65% of 78.
    nodes = {"a": [gpu("h100")], "b": [gpu("a100"), gpu("a100")], "c": [gpu("h100"), gpu("h20")]}
    sinfo = "a gpu:1,mps:100\nb gpu:2,mps:2K\nc gpu:2,mps:h100:100,mps:h20:100\n"
    assert plan(nodes, sinfo, f"{KERNEL},blocks=100") == [
        "nodes=a fits=:1 others=0 mps=38 features=",
        "nodes=b fits=:2 others=0 mps=482 features=",
        "nodes=c fits=:2 others=0 mps=65 features=",
    ]


def test_features_give_way_when_the_plan_grows_long(plan):
    names = [f"n{number}" for number in range(100, 200)]
    sinfo = "".join(f"{name} gpu:1 {name * 200}\n" for name in names)
    assert plan({" ".join(names): [gpu("h100")]}, sinfo, f"{KERNEL},blocks=1") == [
        "nodes=n[100-199] fits=:1 others=0"
    ]


def test_uncertain_is_not_a_fit(plan):
    nodes = {"n": [gpu("h100", arch="sm_990")]}
    assert "UNCERTAIN" in plan(nodes, "n gpu:1", f"{KERNEL},blocks=1", status=3)


def test_an_inventory_without_a_usable_export_is_unavailable(plan, tmp_path):
    (tmp_path / "n.json").write_text("{")
    assert "n.json" in plan({}, "n gpu:1", f"{KERNEL},blocks=1", status=4)


@pytest.mark.parametrize(
    ("option", "status"),
    [
        (" threads=16x16, regs=96 ,smem=48K,grid=264,\n", 0),
        (f"{KERNEL},blocks=2/sm,launch=cooperative,static_smem=1K", 0),
        (f"{KERNEL},blocks=264,sm-margin=1", 1),
        (f"{KERNEL},blocks=264,with=(threads=1024,regs=64,blocks=132)", 1),
        (
            f"{KERNEL},blocks=1,"
            "with=(file=a b.log,kernel=ring<int, 2>,as-shown,threads=32,blocks=1)",
            0,
        ),
        ("file=a b.log,kernel=void ring<int, 2>*,threads=256,blocks=264", 3),
        ("file=a b.log,kernel=void ring<int, 2>*,threads=256,blocks=264,as-shown", 0),
        ("file=a b.log,kernel=void ring<int, 4>*,threads=256,blocks=264", 1),
    ],
)
def test_the_option_takes_what_occ_fit_does(plan, tmp_path, option, status):
    builds = tmp_path / ".some, builds"
    builds.mkdir()
    (builds / "a b.log").write_text(
        "".join(
            f"ptxas info    : Compiling entry function '_Z4ringIiLi{size}EEvv' for 'sm_90'\n"
            f"ptxas info    : Used {48 * size} registers, used 1 barriers\n"
            for size in (2, 4)
        )
    )
    assert plan({"n": [gpu("h100")]}, "n gpu:1", option, "--directory", builds, status=status)


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("", "threads is missing"),
        ("threads=256 regs=96", "without the space"),
        (f"{KERNEL},blocks=1,kernel", "kernel needs a value"),
        (f"{KERNEL},blocks=1,with=threads=32", "needs brackets"),
        (f"{KERNEL},blocks=1,with=(-h)", "with has no option '-h'"),
        (f"{KERNEL},blocks=1,device=b200", "no option 'device'"),
        (f"{KERNEL},blocks=1,inventory=.", "no option 'inventory'"),
        (f"{KERNEL},blocks=many", "'many'"),
    ],
)
def test_a_bad_option_is_explained(plan, option, reason):
    assert reason in plan({}, "", option, status=2)


def test_a_gpu_under_mps_is_offered_only_with_a_share(plan):
    nodes, option = {"n": [gpu("h20", mps=True), gpu("h20")]}, f"{KERNEL},blocks=80"
    # 80 blocks need 40 of 78 SMs, and 52% is the least share that has them however MPS rounds.
    assert plan(nodes, "n gpu:2,mps:200", option) == [
        "nodes=n fits=:2 others=0 mps=52 only=mps features="
    ]
    assert "under MPS" in plan({}, "n gpu:2", option, status=3)
    assert "UNCERTAIN" in plan(
        {}, "n gpu:2,mps:200", f"{KERNEL},blocks=150,with=(threads=32,regs=8,blocks=400)", status=3
    )
