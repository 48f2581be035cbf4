# An oracle: the diffuse render from least squares over a capture's lit frames, the target among them.
extends: base.yaml
method: photometric stereo
vars: {loss: null}
data: {guidance: stereo, stereo: lit, register: false}
model:
  encoder: {type: oracle}
  renderer: {type: lambertian}
