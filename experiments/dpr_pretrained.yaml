# DPR with its authors' weights and no training. Pass model.encoder.weights=trained_model_03.t7.
extends: base.yaml
method: dpr
vars: {loss: null}
model:
  encoder: {type: dpr, width: 16, weights: null, frozen: true, sizes: [256, 512]}
  renderer: {type: dpr, weights: "${model.encoder.weights}", frozen: true}
  source_light: false
