# Section 4 of the field's supplement: the two feature losses, on one shared geometry. Three references come first.
experiments:
  - {experiment: field_geometry, name: "mean head, Lambertian", overrides: [model.encoder.frozen=true]}
  - {experiment: field_geometry, name: &geometry "geometry, Lambertian"}
  - experiment: reflectance_field
    name: geometry, input's texture
    init_from: &shared {encoder: *geometry}
    overrides: [stages.geometry=null, model.renderer.type=reprojection]
  - experiment: reflectance_field
    name: L1
    init_from: *shared
    overrides: [stages.geometry=null, losses.imagenet=null, losses.light=null]
  - experiment: reflectance_field
    name: L1 + light
    init_from: *shared
    overrides: [stages.geometry=null, losses.imagenet=null]
  - experiment: reflectance_field
    name: L1 + ImageNet
    init_from: *shared
    overrides: [stages.geometry=null, losses.light=null]
  - experiment: reflectance_field
    name: L1 + ImageNet + light
    init_from: *shared
    overrides: [stages.geometry=null]
overrides:
  - eval.splits=[test]
  - eval.metrics.lpips=null
