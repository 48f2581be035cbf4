# SfSNet (Sengupta et al. 2018), trained on the scored data with the source light and DSSIM losses.
extends: base.yaml
method: sfsnet
model:
  encoder: {type: sfsnet}
  renderer: {type: lambertian}
losses:
  normals: {type: "${vars.loss}", layer: normals, weight: 0.5}
  albedo: {type: "${vars.loss}", layer: albedo, weight: 0.5}
  reconstruction: {type: "${vars.loss}", layer: reconstruction, target: source_image, weight: 0.5}
  light: {type: l2, layer: harmonics, target: source_harmonics, weight: 0.1}
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
presets:
  quick:
    optimizer: {lr: 0.005}
