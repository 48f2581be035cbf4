name: pretrained_field
method: pretrained field
preset: quick
seed: 0
vars:
  loss: dssim
  close: labels/close
  geometry: runs/geometry
data:
  type: varied_stage
  size: 128
  aspect: 1.0
  margin: 0.0
  train: null
  val: null
  test: null
  pair_offsets:
  - 7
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
    - 0.6
    - 1.1
    light_noise: 0.01
    crop: true
    shift: 0.03
    zoom: 0.05
    warp: 0.015
    texture: 0.1
    mix: 0.0
    mix_sharpness: 100.0
    fill: 0.0
    target_mix: 0.0
    target_maps: null
    target_lamps: 4
    backdrop: 0.0
    camera: 0.0
    new_view: 0.5
    extra: null
  seed: 1
  rig: 1x150
  subjects: 200
  sequences: 1
  views: 1
  lights: 12
  occluders: 0.05
  glasses: 0.18
  shiny: 0.5
  turned: 0.35
model:
  encoder:
    type: delit_head
    lr: null
    frozen: true
    init_from: runs/geometry
    delighter: pretrained:portrait
    widths:
    - 96
    - 72
    - 56
    - 40
    unwrap: true
    fit: 0
  renderer:
    type: uv_skin
    lr: null
    frozen: false
    init_from: null
    softness: 0.02
    depth: 1.15
    sparkle: 0.25
    widths:
    - 64
    - 56
    - 48
    - 40
  refiner: null
  source_light: false
losses:
  l1:
    type: l1
    layer: image
    target: null
    weight: 2.0
    sources: null
  dssim:
    type: dssim
    layer: image
    target: null
    weight: 1.0
    sources: null
optimizer:
  type: muon
  lr: 0.01
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.02
  schedule: linear
  warmup: 0.03
train:
  steps: 1200
  batch_size: 8
  accumulate: 1
  workers: null
  validations: 3
  validation_pairs: 60
  select: dssim
  log_every: 20
  checkpoint_seconds: 60.0
  precision: auto
  compile: false
  overfit: false
  mask: face_mask
  data: null
  sources:
    varied:
      share: 0.25
      data:
        type: varied_stage
        size: 128
        aspect: 1.0
        margin: 0.0
        train: null
        val: null
        test: null
        pair_offsets:
        - 7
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
          flip_horizontal: 0.0
          flip_vertical: 0.0
          intensity:
          - 0.6
          - 1.1
          light_noise: 0.01
          crop: true
          shift: 0.06
          zoom: 0.16
          warp: 0.0
          texture: 0.1
          mix: 0.4
          mix_sharpness: 100.0
          fill: 0.5
          target_mix: 0.0
          target_maps: null
          target_lamps: 4
          backdrop: 0.0
          camera: 0.0
          new_view: 0.0
          extra: null
        seed: 1
        rig: 1x150
        subjects: 400
        sequences: 1
        views: 1
        lights: 12
        occluders: 0.05
        glasses: 0.18
        shiny: 0.5
        turned: 0.35
    cameras:
      share: 0.5
      data:
        type: virtual_stage
        size: 64
        aspect: 1.0
        margin: 0.0
        train: null
        val: null
        test: null
        pair_offsets:
        - 7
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
          flip_horizontal: 0.0
          flip_vertical: 0.0
          intensity:
          - 0.6
          - 1.1
          light_noise: 0.01
          crop: true
          shift: 0.06
          zoom: 0.16
          warp: 0.0
          texture: 0.1
          mix: 0.4
          mix_sharpness: 100.0
          fill: 0.5
          target_mix: 0.0
          target_maps: null
          target_lamps: 4
          backdrop: 0.0
          camera: 0.0
          new_view: 0.5
          extra: null
        seed: 0
        rig: 8x150
        subjects: 1600
        sequences: 1
        views: 2
        lights: 12
        occluders: 0.12
    real:
      share: 0.25
      data:
        type: fitted_portraits
        size: 128
        aspect: 1.0
        margin: 0.0
        train: null
        val: null
        test: null
        pair_offsets:
        - 7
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
          flip_horizontal: 0.0
          flip_vertical: 0.0
          intensity:
          - 0.6
          - 1.1
          light_noise: 0.01
          crop: true
          shift: 0.06
          zoom: 0.16
          warp: 0.0
          texture: 0.1
          mix: 0.4
          mix_sharpness: 100.0
          fill: 0.5
          target_mix: 0.0
          target_maps: null
          target_lamps: 4
          backdrop: 0.0
          camera: 0.0
          new_view: 0.0
          extra: null
        root: labels/close
        sides: 2.0
        field: 1.54
        lights: 8
        backdrops: null
  ema: 0.98
  clip: 5.0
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
    landmark_error:
      type: landmark_error
      layer: image
      target: null
      weight: 1.0
      sources: null
    vertex_error_mm:
      type: vertex_error_mm
      layer: image
      target: null
      weight: 1.0
      sources: null
  max_pairs: 120
  mask: face_mask
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
  name: null
  tags: []
  pictures: null
  artifact: false
