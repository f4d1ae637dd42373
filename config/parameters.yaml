# The node's parameters at their defaults; docs/node.md describes them. Copy this file, change
# what you need, and pass it as params_file:=FILE. Launch arguments win over it.
/**:
  ros__parameters:
    model: ""
    checkpoint: ""
    device: auto
    precision: auto
    calibration: ""
    instances: 0
    layers: 0

    rig: ""
    output_frame: ""

    score_threshold: 0.1
    marker_threshold: 0.0
    min_cameras: 1
    max_latency: 0.5
    image_wait: 0.0
    max_pose_wait: 0.2

    # tracking:
    #   birth_probability_by_class: {pedestrian: 0.15}
    # qos_overrides:
    #   /CAM_FRONT/image_rect_compressed:
    #     subscription: {reliability: best_effort, depth: 2}
