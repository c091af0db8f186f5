"""What `gogpu info` and `gogpu bench` say about several GPUs."""

import json
from types import SimpleNamespace

import pytest
from support import label

import gogpu
from gogpu._cli import bench_tables, topology
from gogpu._workloads.areas import scaling
from gogpu._workloads.context import Context
from gogpu._workloads.runner import measure

SCALING = {each.name: each for each in scaling.workloads() if each.name.startswith("scaling")}


def test_info_shows_the_topology(cli, monkeypatch):
    def gpu(generation, nvlinks, problem, *peers):
        peers = [dict(zip(("index", "access", "link", "route"), each, strict=True)) for each in peers]
        return {"pcie_generation": generation, "pcie_lanes": 16, "nvlinks": nvlinks, "problem": problem, "peers": peers}

    fake = [
        gpu(5, 18, "", (1, True, "NVLink", "peer"), (2, False, "", "staged")),
        gpu(5, 18, "", (0, True, "NVLink", "peer"), (2, False, "", "staged")),
        gpu(None, None, "NVML does not know GPU-c", (0, False, "", "staged"), (1, False, "", "staged")),
    ]
    monkeypatch.setattr(topology, "core", SimpleNamespace(topology=lambda: fake))
    shown = json.loads(cli("info", "--json")[1])["topology"]
    assert shown[1]["peers"][0] == {"device": "cuda:0", "peer_access": True, "link": "NVLink", "route": "peer"}
    assert [" ".join(line.split()) for line in cli("info")[1].split("Topology\n")[1].splitlines()] == [
        "from to link peer access gogpu uses",
        "cuda:0 the host PCIe 5 ×16",
        "cuda:1 the host PCIe 5 ×16",
        "cuda:2 the host unknown",
        "cuda:0 cuda:1 NVLink yes peer copies",
        "cuda:0 cuda:2 unknown no pinned staging",
        "cuda:1 cuda:2 unknown no pinned staging",
        "- cuda:0 has 18 NVLinks up",
        "- cuda:1 has 18 NVLinks up",
        "- NVML does not know GPU-c",
    ]


def test_info_describes_every_gpu(cli, device):
    shown, count = json.loads(cli("info", "--json")[1])["topology"], len(gogpu.devices())
    assert [len(gpu["peers"]) for gpu in shown] == [count - 1] * count
    assert ("Topology" in cli("info")[1]) == bool(count)


@pytest.mark.parametrize("name", SCALING)
def test_scaling_workloads_run_on_a_repeated_device(name, device, monkeypatch):
    context = Context(True, label(device))
    monkeypatch.setattr(scaling, "devices", lambda: gogpu.devices()[:1])
    row = measure(SCALING[name], context)
    assert (row.status, row.reason) == ("skipped", "needs two or more GPUs")

    monkeypatch.setattr(scaling, "every_gpu", lambda context: [context.device] * 3)
    row = measure(SCALING[name], context)
    if row.status == "skipped" and name == "scaling.images":  # without nvJPEG
        pytest.skip(row.reason)
    assert row.status == "right", row.reason
    assert f"an efficiency of {row.times.value('speed'):.0%}" in bench_tables.render(
        bench_tables.results([row]), markdown=False
    )
