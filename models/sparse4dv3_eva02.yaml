# Sparse4D v3 on EVA-02: an example of a transformer from timm. It has no released weights.
name: sparse4dv3_eva02
classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
range_m: 50
input: {height: 320, width: 800, focal_px: [365, 670], horizon_row: [70, 150], rig: nuscenes}
backbone: {kind: timm, name: eva02_base_patch14_224, pretrained: eva02_base_patch14_224.mim_in22k}
decoder: {version: 3}
