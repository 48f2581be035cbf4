# DPR (Zhou et al. 2019), trained on the scored data. It estimates the input's light, and is not told it.
extends: base.yaml
method: dpr
model:
  encoder: {type: dpr, weights: null}
  renderer: {type: dpr, weights: "${model.encoder.weights}"}
  source_light: false
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  light: {type: l2, layer: harmonics, target: source_harmonics, weight: 0.1}
presets:
  quick:
    optimizer: {lr: 0.02}
