# The cameras that the demo weights were trained on. docs/models.md describes this format.
tolerance_m: 0.1
tolerance_deg: 1.2
cameras:
  front: {translation: [0.75, 0, 1.5], yaw_deg: 0, size: [800, 450], focal_px: 630, center_px: [400, 240]}
  front_right: {translation: [0.6, -0.5, 1.5], yaw_deg: -55, size: [800, 450], focal_px: 630, center_px: [400, 240]}
  front_left: {translation: [0.6, 0.5, 1.5], yaw_deg: 55, size: [800, 450], focal_px: 630, center_px: [400, 240]}
  back: {translation: [-0.9, 0, 1.55], yaw_deg: 180, size: [800, 450], focal_px: 400, center_px: [400, 240]}
  back_left: {translation: [0.1, 0.5, 1.55], yaw_deg: 110, size: [800, 450], focal_px: 630, center_px: [400, 240]}
  back_right: {translation: [0.1, -0.5, 1.55], yaw_deg: -110, size: [800, 450], focal_px: 630, center_px: [400, 240]}
