# Table 1 of Nestmeyer et al. 2020: five training losses for two models, scored on validation.
experiments:
  - pix2pix_l1
  - pix2pix_l2
  - pix2pix_lpips
  - pix2pix_dssim
  - pix2pix_ms_dssim
  - ours_l1
  - ours_l2
  - ours_lpips
  - ours_dssim
  - ours_ms_dssim
overrides:
  - eval.splits=[val]
