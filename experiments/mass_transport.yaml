# Lighting transfer by mass transport (Shu et al. 2017), from a training subject under the target light.
extends: base.yaml
method: mass transport
vars: {loss: null}
model:
  renderer: {type: mass_transport}
  source_light: false
