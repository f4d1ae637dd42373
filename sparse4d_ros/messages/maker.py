"""ROS messages, filled the same way for the node and for a bag."""

from array import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import COMPRESSED, Picture
from sparse4d_ros.messages.reading import NS_PER_S, Transform


class MessageMaker:
    """`types(name)` gives a message's constructor, which fills in the fields it is not given."""

    def __init__(self, types: Callable[[str], Any]) -> None:
        self.types = types

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        seconds, nanoseconds = divmod(int(stamp_ns), NS_PER_S)
        stamp = self.types("builtin_interfaces/msg/Time")(sec=seconds, nanosec=nanoseconds)
        return self.types("std_msgs/msg/Header")(stamp=stamp, frame_id=frame_id)

    def transform(self, link: Transform) -> Any:
        x, y, z = map(float, link.translation)
        i, j, k, w = map(float, link.xyzw)
        motion = self.types("geometry_msgs/msg/Transform")(
            translation=self.types("geometry_msgs/msg/Vector3")(x=x, y=y, z=z),
            rotation=self.types("geometry_msgs/msg/Quaternion")(x=i, y=j, z=k, w=w),
        )
        return self.types("geometry_msgs/msg/TransformStamped")(
            header=self.header(link.stamp_ns, link.parent),
            child_frame_id=link.child,
            transform=motion,
        )

    def tf_message(self, links: Iterable[Transform]) -> Any:
        return self.types("tf2_msgs/msg/TFMessage")(transforms=[*map(self.transform, links)])

    def camera_info(self, lens: Intrinsics, header: Any) -> Any:
        return self.types("sensor_msgs/msg/CameraInfo")(
            header=header,
            width=lens.width,
            height=lens.height,
            distortion_model=lens.distortion_model,
            d=[*map(float, lens.distortion or (0,) * 5)],
            k=lens.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=np.pad(lens.matrix, ((0, 0), (0, 1))).ravel(),
        )

    def image(self, picture: Picture, header: Any) -> Any:
        """A CompressedImage or an Image, whichever the picture is."""
        data = array("B")
        data.frombytes(picture.data)
        if picture.encoding.startswith(COMPRESSED):
            codec = "jpeg" if picture.is_jpeg else "png"
            mosaic = picture.encoding.removeprefix(COMPRESSED).strip()
            form = f"{mosaic}; {codec} compressed" if mosaic else codec
            return self.types("sensor_msgs/msg/CompressedImage")(
                header=header, format=form, data=data
            )
        layout = {"width": picture.width, "height": picture.height, "step": picture.step}
        image = self.types("sensor_msgs/msg/Image")
        return image(header=header, encoding=picture.encoding, data=data, **layout)
