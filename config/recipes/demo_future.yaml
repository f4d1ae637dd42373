# A short fine-tuning of the demo weights, on other scenes than they were trained on.
schedule:
  steps: 300
  batch: 8
  clip_frames: 10
  skip_share: 0.15
  learning_rate: 6e-4
  backbone_rate_factor: 0.25
  muon_rate: 1.5e-3
  weight_decay: 0.01
  warm_up_steps: 20
  decay: linear
augmentation: {zoom: [1, 1], flip: false, roll_deg: 0, yaw_deg: 0, colour_jitter: false, grid_mask_share: 0}
losses: {yaw_weight: 3, velocity_weight: 2, climb_weight: 0.5, moving_factor: 3, min_probability: 0, loyalty: 3}
denoising: {groups: 2, carried_groups: 1, boxes: 16, position_m: [2, 2, 0.3], blank_share: 0.7}
dropout: 0
keypoint_dropout: 0
seed: 1
