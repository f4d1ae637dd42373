# Sparse4D v3 on ResNet-101, at twice the resolution. It has no released weights.
name: sparse4dv3_r101
classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
range_m: 50
input: {height: 512, width: 1408, focal_px: [640, 1180], horizon_row: [80, 200], rig: nuscenes}
backbone: {kind: resnet, blocks: [3, 4, 23, 3], pretrained: resnet101.tv_in1k}
decoder: {version: 3}
