# ours_plus without each of its ideas in turn, scored on validation.
experiments:
  - {experiment: ours_plus, name: all}
  - {experiment: ours_plus, name: no marched shadows, overrides: [model.renderer.shadows=false, losses.relief=null]}
  - {experiment: ours_plus, name: no highlights, overrides: [model.renderer.highlights=false]}
overrides:
  - eval.splits=[val]
  - eval.metrics.lpips=null
  - eval.metrics.shadow_iou.type=shadow_iou
