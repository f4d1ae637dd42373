# The demo model with two future frames, for `sparse4d run --future`. It has no released weights.
name: demo_future
classes: [car, truck, bus, bicycle, pedestrian, traffic_cone]
range_m: 35
input: {height: 160, width: 448, focal_px: [220, 360], horizon_row: [30, 55]}
backbone: {kind: compact, channels: [32, 48, 96, 128], blocks: [2, 2, 2]}
decoder:
  width: 96
  layers: 4
  groups: 6
  instances: 192
  remembered: 96
  outputs: 96
  position_scale_m: 15
  future_frames: 2
