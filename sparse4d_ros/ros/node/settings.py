"""What can be set on the node."""

from dataclasses import dataclass, field

from sparse4d_ros.ros.parameters import TopicQos, parameter
from sparse4d_ros.sensors.rig import MAX_CAMERAS
from sparse4d_ros.tracking.settings import TrackSettings


@dataclass(frozen=True)
class NodeParameters:
    model: str = parameter(
        "", "A model's name or file. Empty: the checkpoint's own, else sparse4dv3_r50."
    )
    checkpoint: str = parameter("", "Weights. Empty: the model's released ones.")
    device: str = parameter("auto", "auto, cpu, cuda or cuda:N.")
    precision: str = parameter("auto", "auto, fp32, bf16, fp16 or int8.")
    calibration: str = parameter("", "A recording of these cameras, which int8 needs.")
    instances: int = parameter(0, "Fewer instances, for speed. 0: the model's own.", (0, 10_000))
    layers: int = parameter(0, "Fewer decoder layers, for speed. 0: the model's own.", (0, 100))

    rig: str = parameter("", "A rig's name or file. Empty: nuscenes.")
    rig_from_player: bool = parameter(False, "Take the cameras from the player, as bag:= does.")
    output_frame: str = parameter("", "The TF frame of the outputs. Empty: the base frame.")

    score_threshold: float = parameter(0.1, "The lowest score in ~/detections.", (0, 1), live=True)
    marker_threshold: float = parameter(
        0.3, "The lowest score in ~/markers and ~/debug_image.", (0, 1), live=True
    )
    min_cameras: int = parameter(
        1, "With fewer working cameras, nothing is published.", (1, MAX_CAMERAS)
    )
    max_latency: float = parameter(
        0.5, "Seconds after which a result is marked late.", (0.001, 60), live=True
    )
    image_wait: float = parameter(
        0.0, "Seconds that a frame waits for a late image. 0: under one frame period.", (0, 1)
    )
    max_pose_wait: float = parameter(0.2, "Seconds that a frame waits for its ego pose.", (0, 5))

    tracking: TrackSettings = field(default_factory=TrackSettings)
    qos_overrides: dict[str, TopicQos] = field(
        default_factory=dict, metadata={"description": "The QoS of single input topics."}
    )
