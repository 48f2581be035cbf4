# Table 2 on the virtual stage, with the reflectance field, which draws no hair: every row is trained and scored
# under the face mask, on the field's data.
experiments:
  - {experiment: sfsnet_retrained, name: SfSNet retrained}
  - {experiment: pix2pix_dssim, name: pix2pix}
  - {experiment: ours_dssim, name: ours}
  - {experiment: sfsnet_pretrained, name: "SfSNet pretrained, no source light"}
  - {experiment: pix2pix_no_source, name: "pix2pix, no source light"}
  - {experiment: ours_no_source, name: "ours, no source light"}
  - {experiment: photometric_stereo, name: photometric stereo}
overrides:
  - "data={rig: 8x150, subjects: 800, views: 2, lights: 12, size: 64, background: 0}"
  - train.mask=face_mask
  - eval.mask=face_mask
  - eval.splits=[test]
  - eval.max_pairs=640
  - eval.metrics.si_mse.type=si_mse
