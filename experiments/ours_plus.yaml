# The physics-guided model with a relief that casts shadows, and highlights.
extends: base.yaml
method: ours plus
model:
  encoder: {type: surface_unet}
  renderer: {type: microfacet}
  refiner: {type: correction}
  source_light: true
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  pixels: {type: l1, layer: image, weight: 0.6}
  albedo: {type: "${vars.loss}", layer: albedo, weight: 1.5}
  normals: {type: "${vars.loss}", layer: normals, weight: 2.0}
  relief: {type: relief_error, weight: 0.2}
  visibility: {type: cast_shadows, weight: 0.1}
presets:
  quick:
    optimizer: {lr: 0.016}
    train: {steps: 900}  # in the time of ours_dssim's 1,000
