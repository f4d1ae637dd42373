"""The fixed joints of a URDF, as the static transforms that robot_state_publisher would send."""

from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.errors import InputError
from sparse4d_ros.messages.reading import Transform, frame_name


def fixed_joints(urdf: str | bytes, source: str) -> list[Transform]:
    try:
        robot = ElementTree.fromstring(urdf)
        if any("xacro" in element.tag for element in robot.iter()):
            raise ValueError("it uses xacro; expand it first")
        return [_transform(joint) for joint in robot.findall("joint[@type='fixed']")]
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{source} is not a usable URDF: {error}") from None


def _transform(joint: ElementTree.Element) -> Transform:
    def attribute(tag: str, name: str, default: str) -> str:
        element = joint.find(tag)
        return default if element is None else element.get(name, default)

    parent, child = (frame_name(attribute(tag, "link", "")) for tag in ("parent", "child"))
    xyz, rpy = (np.array(attribute("origin", n, "0 0 0").split(), float) for n in ("xyz", "rpy"))
    if not (parent and child and len(xyz) == len(rpy) == 3):
        raise ValueError(f"the joint '{joint.get('name')}' lacks a link or a number")
    xyzw = Rotation.from_euler("xyz", rpy).as_quat()
    return Transform(parent, child, 0, tuple(xyz.tolist()), tuple(xyzw.tolist()))
