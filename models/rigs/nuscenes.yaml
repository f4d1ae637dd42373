# The layout of nuScenes' cameras, in round figures. docs/models.md describes this format.
tolerance_m: 0.2
tolerance_deg: 5
cameras:
  front: {translation: [0.75, 0, 1.5], yaw_deg: 0, size: [1600, 900], focal_px: 1260, center_px: [820, 480]}
  front_right: {translation: [0.6, -0.5, 1.5], yaw_deg: -57, size: [1600, 900], focal_px: 1260, center_px: [815, 475]}
  front_left: {translation: [0.6, 0.5, 1.5], yaw_deg: 55, size: [1600, 900], focal_px: 1260, center_px: [825, 470]}
  back: {translation: [-0.9, 0, 1.55], yaw_deg: 180, size: [1600, 900], focal_px: 800, center_px: [840, 480]}
  back_left: {translation: [0.1, 0.5, 1.55], yaw_deg: 109, size: [1600, 900], focal_px: 1260, center_px: [810, 480]}
  back_right: {translation: [0.1, -0.5, 1.55], yaw_deg: -111, size: [1600, 900], focal_px: 1260, center_px: [815, 480]}
