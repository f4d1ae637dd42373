# A van with four cameras and no lidar. Copy it, and delete what CameraInfo and TF already give.
base_frame: base_link
ground_z: -0.35  # base_link is at axle height
cameras:
  front:
    topic: /front/image_raw/compressed
    intrinsics: {width: 1920, height: 1080, fx: 1400, fy: 1400, cx: 960, cy: 540}
    extrinsics: {translation: [2.0, 0.0, 1.3], rpy_deg: [0, 0, 0]}
  left:
    topic: /left/image_raw/compressed
    intrinsics: {width: 1280, height: 720, fx: 640, fy: 640, cx: 640, cy: 360}
    extrinsics: {translation: [1.2, 0.6, 1.3], rpy_deg: [0, 0, 85]}
  right:
    topic: /right/image_raw/compressed
    intrinsics: {width: 1280, height: 720, fx: 640, fy: 640, cx: 640, cy: 360}
    extrinsics: {translation: [1.2, -0.6, 1.3], rpy_deg: [0, 0, -85]}
  rear:
    topic: /rear/image_raw/compressed
    intrinsics: {width: 1280, height: 720, fx: 640, fy: 640, cx: 640, cy: 360}
    extrinsics: {translation: [-0.3, 0.0, 1.3], rpy_deg: [0, 0, 180]}
