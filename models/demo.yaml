# A small Sparse4D v3 for the generated world. Its card is demo.md.
name: demo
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
weights: demo.safetensors
terms: The demo weights know only the generated world. They detect nothing useful in real images.
