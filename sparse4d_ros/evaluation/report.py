"""Scores as tables, and as JSON."""

import json
import math
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from sparse4d_ros.files import head_of, written_whole

DETECTION_COLUMNS = ("AP", "ATE", "ASE", "AOE", "AVE", "AAE")
TRACKING_COLUMNS = {
    "AMOTA": "AMOTA",
    "AMOTP": "AMOTP",
    "IDS": "IDS",
    "all_switches": "switches",
    "position_error": "position",
    "velocity_error": "velocity",
    "velocity_rmse": "RMSE",
    "jitter": "jitter",
}


def print_scores(scores: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False)
    console.print(_detection_table(scores))
    console.print(_tracking_table(scores["tracking"]))
    console.print(
        f"{scores['model']} on {scores['frames']} keyframes of {scores['scenes']} scenes: "
        f"mAP {scores['mAP']:.3f}, NDS {scores['NDS']:.3f}, AMOTA {_cell(scores['AMOTA'])}."
    )
    console.print(
        "Each class is scored within nuScenes' range for it or the model's, whichever is less. "
        "Errors are in m, m/s and rad. RMSE is of velocity."
    )


def write_scores(scores: dict[str, Any], path: Path) -> None:
    # NaN, for a figure that a class does not have, is not JSON.
    plain = json.loads(json.dumps(scores), parse_constant=lambda _: None)
    with written_whole(path, is_score_file) as partial:
        partial.write_text(json.dumps(plain, indent=2) + "\n")


def is_score_file(path: Path) -> bool:
    head = head_of(path, 1 << 20)
    return head.startswith(b'{\n  "AMOTA": ') and b'\n  "ranges_m": {' in head


def _detection_table(scores: dict[str, Any]) -> Table:
    table = _table("Detection", "range", "boxes", *DETECTION_COLUMNS)
    for name, figures in scores["classes"].items():
        cells = [_cell(figures[key]) for key in ("boxes", *DETECTION_COLUMNS)]
        table.add_row(name, f"{scores['ranges_m'][name]:g} m", *cells)
    groups = {"mean": {"": scores}, "by distance": scores["bands"], "by length": scores["sizes"]}
    for title, bands in groups.items():
        table.add_section()
        for index, (band, figures) in enumerate(bands.items()):
            boxes = sum(one["boxes"] for one in figures["classes"].values())
            cells = [_cell(figures[f"m{key}"]) for key in DETECTION_COLUMNS]
            table.add_row("" if index else title, band, str(boxes), *cells)
    return table


def _tracking_table(tracking: dict[str, Any]) -> Table:
    table = _table("Tracking", *TRACKING_COLUMNS.values())
    for output, title in (("network", "network's IDs"), ("tracks", "managed tracks")):
        table.add_row(title, *(_cell(tracking[output][key]) for key in TRACKING_COLUMNS))
        for name, figures in tracking[output]["classes"].items():
            table.add_row(f"  {name}", *map(_cell, figures.values()))
        table.add_section()
    return table


def _table(title: str, *headers: str) -> Table:
    table = Table(title, box=box.HORIZONTALS, collapse_padding=True, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right", no_wrap=True)
    return table


def _cell(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return "-" if math.isnan(value) else f"{value:.3f}"
