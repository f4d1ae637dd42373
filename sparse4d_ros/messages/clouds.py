"""A PointCloud2 in any driver's layout, as a structured array that shares its bytes."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.scans import Records
from sparse4d_ros.messages.maker import MessageMaker

CLOUD = "sensor_msgs/msg/PointCloud2"
MAX_POINTS = 2_000_000
LONGEST_TURN_S = 0.25
TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time")
_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))


def points_of(cloud: Any) -> Records:
    count, order = cloud.height * cloud.width, "<>"[bool(cloud.is_bigendian)]
    if count > MAX_POINTS:
        raise InputError(f"its {count} points are more than the {MAX_POINTS} allowed")
    if not count:
        return np.zeros(0, [(axis, "f4") for axis in "xyz"])
    fields = {field.name: field for field in cloud.fields if field.datatype in _FIELD_TYPES}
    if not fields.keys() >= {*"xyz"}:
        raise InputError(f"its points need x, y and z, and have {', '.join(fields) or 'nothing'}")
    layout: Any = {
        "names": list(fields),
        "formats": [order + _FIELD_TYPES[field.datatype] for field in fields.values()],
        "offsets": [field.offset for field in fields.values()],
        "itemsize": cloud.point_step,
    }
    row_step = max(cloud.row_step, cloud.width * cloud.point_step)  # some drivers leave it at 0
    try:
        shape, strides = (cloud.height, cloud.width), (row_step, cloud.point_step)
        rows: Records = np.ndarray(shape, np.dtype(layout), cloud.data, 0, strides)
    except (TypeError, ValueError):
        raise InputError("its fields and sizes do not describe its bytes") from None
    return rows.reshape(-1)


def column(points: Records, name: str) -> NDArray[np.float64]:
    """Zero where the points have no such field."""
    return points[name].astype(float) if has(points, name) else np.zeros(len(points))


def has(points: Records, name: str) -> bool:
    return name in (points.dtype.names or ())


def times_of(points: Records, stamp_ns: int) -> NDArray[np.float64]:
    """Seconds from the stamp. Drivers differ in unit and origin, so the values must tell those."""
    name = next((name for name in TIME_FIELDS if has(points, name)), None)
    sample = points[:: len(points) // 500 * 2 + 1]
    sample = sample[np.isfinite(sample["x"]) & (sample["x"] != 0)]  # a lost ray may have no time
    if name and len(sample):
        first, last = float(sample[name].min()), float(sample[name].max())
        for unit_s in (1.0, 1e-3, 1e-6, 1e-9):
            if 0 < (last - first) * unit_s < LONGEST_TURN_S:
                # On a clock of the sensor's own, the turn is taken to begin at the stamp.
                origins = 0.0, stamp_ns * 1e-9 / unit_s, first
                origin = next(o for o in origins if abs(first - o) * unit_s < LONGEST_TURN_S)
                times = np.subtract(points[name], origin, dtype=float)
                return np.multiply(times, unit_s, out=times)
    return np.zeros(len(points))


def cloud_message(make: MessageMaker, points: Records, header: Any) -> Any:
    codes, field = {v: k for k, v in _FIELD_TYPES.items()}, make.types("sensor_msgs/msg/PointField")
    layout = {name: entry[:2] for name, entry in (points.dtype.fields or {}).items()}
    data = array("B")
    data.frombytes(points.tobytes())
    return make.types(CLOUD)(
        header=header,
        height=1,
        width=len(points),
        fields=[
            field(name=name, offset=offset, datatype=codes[kind.str[1:]], count=1)
            for name, (kind, offset) in layout.items()
        ],
        is_bigendian=points.dtype["x"].byteorder == ">",
        point_step=points.itemsize,
        row_step=len(data),
        data=data,
    )
