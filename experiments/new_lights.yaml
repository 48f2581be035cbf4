# Table 2's learned methods under lights that they have never seen: a quarter of the directions is held out.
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
overrides:
  - data.hold_out_lights=true
  - eval.splits=[test]
