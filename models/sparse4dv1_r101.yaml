# Sparse4D v1 (Lin et al., 2022) on four frames, as the authors released it.
name: sparse4dv1_r101
classes: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian, traffic_cone]
range_m: 50
input: {height: 640, width: 1600, focal_px: [790, 1290], horizon_row: [150, 290], rig: nuscenes}
backbone: {kind: resnet_dcn, blocks: [3, 4, 23, 3]}
decoder: {version: 1, past_frames: 3}
# mATE and mAVE on nuScenes val, from the authors' configuration file.
position_error_m: 0.63
velocity_error_m_s: 0.29
weights: https://github.com/linxuewu/Sparse4D/releases/download/v0.0/sparse4dv1_r101_H4_release.pth
terms: These weights were trained on nuScenes, whose terms allow non-commercial use only (https://www.nuscenes.org/terms-of-use).
