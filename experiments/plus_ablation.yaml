# ours_plus without each of its ideas in turn, scored on validation.
experiments:
  - {experiment: ours_plus, name: all}
  - {experiment: ours_plus, name: no marched shadows, overrides: [model.renderer.shadows=false, losses.relief=null]}
  - {experiment: ours_plus, name: no highlights, overrides: [model.renderer.highlights=false]}
  - {experiment: ours_plus, name: no infill, overrides: [model.encoder.infill=false]}
  - {experiment: ours_plus, name: not linear, overrides: [model.refiner.linear=false]}
overrides:
  - eval.splits=[val]
  - eval.metrics.lpips=null
  - eval.metrics.shadow_iou.type=shadow_iou
