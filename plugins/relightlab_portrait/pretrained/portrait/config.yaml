name: pretrained_portrait
method: pretrained portrait
preset: quick
seed: 0
vars:
  loss: dssim
  labels: labels
  ict: ICT-FaceKit
data:
  type: scanned_heads
  size: 160
  aspect: 1.0
  margin: 0.0
  train: null
  val: null
  test: null
  test_fold: null
  pair_offsets:
  - 1
  envmaps: null
  envmap_rotations: 6
  envmap_sources: 4
  hold_out_lights: false
  guidance: auto
  stereo: robust
  shadow_fraction: 0.5
  register: false
  background: 0.0
  augment:
    flip_horizontal: 0.5
    flip_vertical: 0.0
    intensity:
    - 1.0
    - 1.0
    light_noise: 0.2
    crop: true
    shift: 0.0
    zoom: 0.0
    warp: 0.0
    texture: 0.0
    mix: 0.0
    mix_sharpness: 100.0
    fill: 0.0
    target_mix: 0.0
    target_maps: null
    target_lamps: 4
    backdrop: 0.0
    camera: 0.0
    new_view: 0.5
    extra:
    - type: reframe
      before: null
      shift: 0.035
      zoom: 0.12
  root: labels
  ict: ICT-FaceKit
  heads: 1
  lights: 3
  turned: 0.12
  children: 0.1
model:
  encoder:
    type: deshader
    lr: null
    frozen: false
    init_from: null
    delighter: pretrained:delighter
  renderer:
    type: reshader
    lr: null
    frozen: false
    init_from: null
    softness: 0.04
    depth: 1.0
    gloss: 0.7
  refiner: null
  source_light: false
losses:
  albedo:
    type: seen_error
    layer: albedo
    target: true_albedo
    weight: 2.0
    sources: null
    structure: 1.0
  relit:
    type: seen_error
    layer: image
    target: true_image
    weight: 1.0
    sources: null
    structure: 1.0
  shape:
    type: shape_error
    layer: image
    target: null
    weight: 2.5
    sources: null
  surface:
    type: surface_error
    layer: image
    target: null
    weight: 0.3
    sources: null
  real:
    type: real_photo_error
    layer: image
    target: null
    weight:
    - - 0.0
      - 0.0
    - - 0.2
      - 0.25
    sources: null
    photos: 2
    reconstruction: 2.0
optimizer:
  type: muon
  lr: 0.008
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.02
  schedule: linear
  warmup: 0.02
  block_rows: null
train:
  steps: 2100
  batch_size: 8
  accumulate: 1
  workers: null
  validations: 1
  validation_pairs: 16
  select: seen
  log_every: 20
  checkpoint_seconds: 60.0
  precision: auto
  compile: false
  overfit: false
  mask: mask
  data: null
  sources: {}
  ema: 0.99
  clip: 1.0
stages: []
eval:
  splits:
  - val
  - test
  metrics:
    l1:
      type: l1
      layer: image
      target: null
      weight: 1.0
      sources: null
    l2:
      type: l2
      layer: image
      target: null
      weight: 1.0
      sources: null
    lpips:
      type: lpips
      layer: image
      target: null
      weight: 1.0
      sources: null
      weights: null
    dssim:
      type: dssim
      layer: image
      target: null
      weight: 1.0
      sources: null
    ms_dssim:
      type: ms_dssim
      layer: image
      target: null
      weight: 1.0
      sources: null
    psnr:
      type: psnr
      layer: image
      target: null
      weight: 1.0
      sources: null
    normal_error:
      type: angular_error
      layer: normals
      target: null
      weight: 1.0
      sources: null
    seen:
      type: seen_error
      layer: image
      target: null
      weight: 1.0
      sources: null
      structure: 1.0
  max_pairs: 32
  mask: mask
  protocol: null
photo:
  detector: null
  matting: null
  upsampler: null
wandb:
  mode: auto
  project: null
  entity: null
  group: null
  name: null
  tags: []
  pictures: null
  artifact: false
