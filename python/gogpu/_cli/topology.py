"""How the GPUs are connected, for `gogpu info`."""

from __future__ import annotations

from typing import Any

from gogpu._native import core
from gogpu._report import Table
from gogpu._view import device_name

_ROUTES = {"peer": "peer copies", "staged": "pinned staging", None: "none: GOGPU_EXCHANGE is not auto, peer or staged"}


def survey() -> list[dict[str, Any]]:
    """An entry for each GPU. What is unknown is None."""
    return [
        {
            "device": device_name(index),
            **{name: gpu[name] for name in ("pcie_generation", "pcie_lanes", "nvlinks")},
            "problem": gpu["problem"] or None,
            "peers": [
                {
                    "device": device_name(peer["index"]),
                    "peer_access": peer["access"],
                    "link": peer["link"] or None,
                    "route": peer["route"] or None,
                }
                for peer in gpu["peers"]
            ],
        }
        for index, gpu in enumerate(core.topology())
    ]


def table(gpus: list[dict[str, Any]]) -> Table:
    """A row for each GPU and the host, and for each pair of GPUs."""
    rows = []
    for gpu in gpus:
        bus = f"PCIe {gpu['pcie_generation']} ×{gpu['pcie_lanes']}" if gpu["pcie_generation"] else "unknown"
        rows.append([gpu["device"], "the host", bus, "", ""])
    for index, gpu in enumerate(gpus):
        for peer in gpu["peers"][index:]:
            access = "yes" if peer["peer_access"] else "no"
            rows.append([gpu["device"], peer["device"], peer["link"] or "unknown", access, _ROUTES[peer["route"]]])
    notes = [f"{gpu['device']} has {gpu['nvlinks']} NVLinks up" for gpu in gpus if gpu["nvlinks"]]
    notes += dict.fromkeys(gpu["problem"] for gpu in gpus if gpu["problem"])
    columns = 5 if len(gpus) > 1 else 3
    header = ["from", "to", "link", "peer access", "gogpu uses"]
    return Table("Topology", [row[:columns] for row in rows], header[:columns], notes)
