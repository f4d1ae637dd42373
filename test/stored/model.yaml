name: stored
classes: [car, pedestrian]
range_m: 35
input: {height: 32, width: 64, focal_px: [30, 60], horizon_row: [0, 16]}
backbone: {kind: compact, channels: [4, 4, 4, 4], blocks: [1, 1, 1]}
decoder: {width: 16, layers: 2, groups: 2, instances: 8, remembered: 4, outputs: 4, position_scale_m: 15}
