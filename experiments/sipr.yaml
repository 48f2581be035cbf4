# SIPR (Sun et al. 2019), trained on the scored data. It estimates the input's light, and is not told it.
extends: base.yaml
method: sipr
model:
  encoder: {type: sipr}
  renderer: {type: sipr}
  source_light: false
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  light: {type: envmap_log_l2, layer: envmap, target: source_envmap, weight: 0.2}
presets:
  quick:
    optimizer: {lr: 0.005}
  paper:
    model:
      renderer: {reconstruct: true}
    losses:
      reconstruction: {type: "${vars.loss}", layer: reconstruction, target: source_image, weight: 1.0}
