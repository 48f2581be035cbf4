extends: base.yaml
method: mean face
vars: {loss: null}
model:
  renderer: {type: mean_face}
  source_light: false
