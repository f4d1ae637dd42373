# Sparse4D v3 (Lin et al., 2023), as the authors released it.
name: sparse4dv3_r50
classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
range_m: 50
input: {height: 256, width: 704, focal_px: [320, 590], horizon_row: [40, 100], rig: nuscenes}
backbone: {kind: resnet, blocks: [3, 4, 6, 3], pretrained: resnet50.tv_in1k}
decoder:
  width: 256
  layers: 6
  groups: 8
  instances: 900
  remembered: 600
  outputs: 300
  exchange_sin_cos: true
# mATE and mAVE on nuScenes val, from the authors' configuration file.
position_error_m: 0.54
velocity_error_m_s: 0.22
weights: https://github.com/HorizonRobotics/Sparse4D/releases/download/v3.0/sparse4dv3_r50.pth
terms: These weights were trained on nuScenes, whose terms allow non-commercial use only (https://www.nuscenes.org/terms-of-use).
