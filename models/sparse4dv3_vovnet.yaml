# Sparse4D v3 on a VoVNet: an example of a timm backbone. It has no released weights.
name: sparse4dv3_vovnet
classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
range_m: 50
input: {height: 320, width: 800, focal_px: [365, 670], horizon_row: [70, 150], rig: nuscenes}
backbone: {kind: timm, name: ese_vovnet39b, pretrained: ese_vovnet39b.ra_in1k}
decoder: {version: 3}
