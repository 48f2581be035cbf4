# The physics-guided model with a relief that casts shadows, highlights, and infill.
extends: base.yaml
method: ours plus
model:
  encoder: {type: surface_unet}
  renderer: {type: microfacet}
  refiner: {type: correction}
  source_light: true
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  pixels: {type: l1, layer: image, weight: 0.3}
  albedo: {type: l1, layer: albedo, weight: 0.2}
  normals: {type: l1, layer: normals, weight: 0.2}
  relief: {type: relief_error, weight: 0.2}
  visibility: {type: l1, layer: visibility, weight: 0.05}
