# The third stage of the demo model: a larger input and a deeper network, from the second stage's weights.
schedule:
  steps: 14000
  batch: 8
  clip_frames: 8
  skip_share: 0.15
  learning_rate: 1.5e-3
  backbone_rate_factor: 1
  muon_rate: 4e-3
  weight_decay: 0.01
  warm_up_steps: 100
  decay: linear
augmentation: {zoom: [1, 1], flip: false, roll_deg: 0, yaw_deg: 0, colour_jitter: false, grid_mask_share: 0}
losses: {yaw_weight: 3, velocity_weight: 2, climb_weight: 0.5, moving_factor: 3, min_probability: 0, loyalty: 3, loyalty_until: 0.85}
denoising: {groups: 2, carried_groups: 1, boxes: 12, position_m: [2, 2, 0.3], blank_share: 0.7}
dropout: 0
keypoint_dropout: 0
half_weights: true
seed: 3
