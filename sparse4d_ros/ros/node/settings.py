"""What can be set on the node."""

from dataclasses import dataclass

from sparse4d_ros.fields import setting
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.ros.parameters import TopicQos


@dataclass(frozen=True)
class NodeParameters(PerceptionSettings):
    calibration: str = setting("", "A recording of these cameras, which int8 needs.")

    rig: str = setting("", "A rig's name or file. Empty: nuscenes.")
    rig_from_player: bool = setting(False, "Take the cameras from the player, as bag:= does.")
    output_frame: str = setting("", "The TF frame of the outputs. Empty: the base frame.")

    marker_threshold: float = setting(
        0.0, "Hide tracks that score less from ~/markers and ~/debug_image.", (0, 1), live=True
    )
    max_latency: float = setting(
        0.5, "Seconds after which a result is marked late.", (0.001, 60), live=True
    )
    image_wait: float = setting(
        0.0, "Seconds that a frame waits for a late image. 0: under one frame period.", (0, 1)
    )
    max_pose_wait: float = setting(0.2, "Seconds that a frame waits for its ego pose.", (0, 5))

    qos_overrides: dict[str, TopicQos] = setting({}, "The QoS of single input topics.")
