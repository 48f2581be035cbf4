# The field's first stage alone, trained on the true head parameters and drawn by Lambert's law.
extends: reflectance_field.yaml
method: head geometry
model:
  renderer: {type: head_lambertian}
