# A small Sparse4D v3 for the generated world. Its card is demo.md.
name: demo
classes: [car, truck, bus, bicycle, pedestrian, traffic_cone]
range_m: 35
input: {height: 192, width: 576, focal_px: [277, 465], horizon_row: [27, 54], rig: generated}
backbone: {kind: compact, channels: [16, 32, 64, 96], blocks: [1, 2, 2]}
decoder: {width: 64, layers: 4, groups: 4, instances: 128, remembered: 64, outputs: 64, position_scale_m: 15}
# More than its mATE and mAVE of 0.15: with those, a third of the tracks lie outside their 95% ellipse.
position_error_m: 0.4
velocity_error_m_s: 0.2
weights: demo.safetensors
terms: The demo weights know only the generated world. They detect nothing useful in real images.
