ground_z: -0.35                  # base_link is at axle height
odometry_topic: /ins/odometry    # TF has no ego pose
cameras:
  front:
    topic: /front/image_raw/compressed
  rear:
    topic: /rear/image_raw
    time_offset: -0.04           # its driver stamps 40 ms late
    intrinsics: {width: 1280, height: 720, fx: 640, fy: 640, cx: 640, cy: 360}
    extrinsics: {translation: [-0.3, 0, 1.3], rpy_deg: [0, 0, 180]}
