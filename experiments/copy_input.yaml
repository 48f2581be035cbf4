extends: base.yaml
method: copy input
vars: {loss: null}
model:
  renderer: {type: copy_input}
  source_light: false
