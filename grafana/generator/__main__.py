"""Writes the dashboards into the folder given as the argument. Run it through scripts/generate."""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Panel, RowPanel

import fleet
import single_jvm

for builder in (fleet.dashboard(), single_jvm.dashboard()):
    dashboard = builder.build()
    panels: list[Panel | RowPanel] = dashboard.panels or []
    for number, panel in enumerate(panels, start=1):
        panel.id_val = number
    text = JSONEncoder(sort_keys=True, indent=2).encode(dashboard)
    Path(sys.argv[1], f"{dashboard.uid}.json").write_text(text + "\n", encoding="utf-8")
