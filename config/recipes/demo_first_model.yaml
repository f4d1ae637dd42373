# The model of the demo weights' first two stages. The third grows it into models/demo.yaml.
name: demo
classes: [car, truck, bus, bicycle, pedestrian, traffic_cone]
range_m: 35
input: {height: 128, width: 384, focal_px: [185, 310], horizon_row: [18, 36]}
backbone: {kind: compact, channels: [16, 32, 64, 96], blocks: [1, 1, 1]}
decoder: {width: 64, layers: 3, groups: 4, instances: 128, remembered: 64, outputs: 64, position_scale_m: 15}
terms: The demo weights know only the generated world. They detect nothing useful in real images.
