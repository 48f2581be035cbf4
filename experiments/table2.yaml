# Table 2 of Nestmeyer et al. 2020: every method with and without the source light, scored on test.
# DPR, SIPR and mass transport have no place for the source light.
experiments:
  - {experiment: sfsnet_retrained, name: SfSNet retrained}
  - {experiment: pix2pix_dssim, name: pix2pix}
  - {experiment: ours_dssim, name: ours}
  - {experiment: ours_plus, name: ours plus}
  - {experiment: sfsnet_pretrained, name: "SfSNet pretrained on the virtual stage, no source light"}
  - {experiment: pix2pix_no_source, name: "pix2pix, no source light"}
  - {experiment: ours_no_source, name: "ours, no source light"}
  - {experiment: dpr, name: "DPR, no source light"}
  - {experiment: sipr, name: "SIPR, no source light"}
  - {experiment: mass_transport, name: "mass transport, no source light"}
  - {experiment: photometric_stereo, name: photometric stereo}
overrides:
  - eval.splits=[test]
