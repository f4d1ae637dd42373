"""nuScenes' radar files: binary PCD."""

import re
from pathlib import Path

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.scans import Records

_NAMES = (
    "x y z dyn_prop id rcs vx vy vx_comp vy_comp is_quality_valid ambig_state x_rms y_rms "
    "invalid_state pdh0 vx_rms vy_rms"
)
_FORMATS = ["f4"] * 3 + ["i1", "i2"] + ["f4"] * 5 + ["i1"] * 8
RADAR_POINT = np.dtype(list(zip(_NAMES.split(), _FORMATS, strict=True)))
UNAMBIGUOUS = 3


def read_radar(path: Path) -> Records:
    head, _, data = path.read_bytes().partition(b"DATA binary\n")
    lines = dict(re.findall(r"^([A-Z]+) (.*)$", head.decode("latin-1"), re.MULTILINE))
    try:
        fields = zip(*(lines[key].split() for key in ("FIELDS", "TYPE", "SIZE")), strict=True)
        layout = [(name, f"<{kind.lower()}{size}") for name, kind, size in fields]
        points = np.frombuffer(data, layout, int(lines["POINTS"]))
        return np.asarray(points[np.isfinite(points["x"] + points["y"] + points["z"])])
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a whole binary PCD file with x, y and z") from None


def radar_file(points: Records) -> bytes:
    """With all the fields that the devkit expects, and the spare byte that it reads."""
    rows = np.zeros(len(points), RADAR_POINT)
    rows["ambig_state"] = UNAMBIGUOUS
    for name in points.dtype.names or ():
        rows[name] = points[name]
    lines = [
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7",
        f"FIELDS {_NAMES}",
        "SIZE " + " ".join(form[1] for form in _FORMATS),
        "TYPE " + " ".join(form[0].upper() for form in _FORMATS),
        "COUNT" + " 1" * len(_FORMATS),
        f"WIDTH {len(rows)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(rows)}\nDATA binary\n",
    ]
    return "\n".join(lines).encode() + rows.tobytes() + b"\n"
