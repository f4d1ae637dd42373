# Sparse4D v2 (Lin et al., 2023), as the authors released it.
name: sparse4dv2_r50
classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
range_m: 50
input: {height: 256, width: 704, focal_px: [320, 590], horizon_row: [40, 100], rig: nuscenes}
backbone: {kind: resnet, blocks: [3, 4, 6, 3]}
decoder: {version: 2}
# mATE and mAVE on nuScenes val, from the authors' configuration file.
position_error_m: 0.6
velocity_error_m_s: 0.29
weights: https://github.com/linxuewu/Sparse4D/releases/download/v0.0/sparse4dv2_r50_HInf_256x704.pth
terms: These weights were trained on nuScenes, whose terms allow non-commercial use only (https://www.nuscenes.org/terms-of-use).
