"""nuScenes' names for kinds of object, and for what they are doing."""

from functools import lru_cache

DETECTION_NAMES = {
    "vehicle.car": "car",
    "vehicle.truck": "truck",
    "vehicle.construction": "construction_vehicle",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.trailer": "trailer",
    "movable_object.barrier": "barrier",
    "vehicle.motorcycle": "motorcycle",
    "vehicle.bicycle": "bicycle",
    "human.pedestrian.adult": "pedestrian",
    "human.pedestrian.child": "pedestrian",
    "human.pedestrian.construction_worker": "pedestrian",
    "human.pedestrian.police_officer": "pedestrian",
    "movable_object.trafficcone": "traffic_cone",
}
DETECTION_CLASSES = tuple(dict.fromkeys(DETECTION_NAMES.values()))
UNTRACKED_CLASSES = ("barrier", "traffic_cone", "construction_vehicle", "unknown")

MOVING_SPEED_M_S = 0.2
_STILL_AND_MOVING = {
    **dict.fromkeys(
        ("car", "truck", "construction_vehicle", "trailer"), ("vehicle.parked", "vehicle.moving")
    ),
    "bus": ("vehicle.stopped", "vehicle.moving"),
    **dict.fromkeys(("motorcycle", "bicycle"), ("cycle.without_rider", "cycle.with_rider")),
    "pedestrian": ("pedestrian.standing", "pedestrian.moving"),
}


@lru_cache(maxsize=1024)
def label_of(category: str, classes: tuple[str, ...]) -> int:
    """The class with the category's name, last dotted part or detection name; -1 if none has."""
    folded = [name.casefold() for name in classes]
    category = category.casefold()
    for name in (category, category.rsplit(".", 1)[-1], DETECTION_NAMES.get(category)):
        if name in folded:
            return folded.index(name)
    return -1


def attribute_of(class_name: str, speed_m_s: float) -> str:
    """The network has no head for attributes, so speed decides, as in the published scores."""
    still, moving = _STILL_AND_MOVING.get(class_name, ("", ""))
    return moving if speed_m_s > MOVING_SPEED_M_S else still
