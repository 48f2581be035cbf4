# Every method that trains on Yale B, cross-validated on 32 people. docs/benchmark/protocol.md explains it.
#   relightlab sweep benchmark data.root=CroppedYale
# Whoever changes the people, the pairs, the budget, the search or the scores raises the version.
protocol: yale_b v1
overrides:
  - data.type=yale_b
  - data.size=64
  # The folds divide these 32 people anew.
  - "data.train=[yaleB01, yaleB02, yaleB03, yaleB05, yaleB07, yaleB08, yaleB10, yaleB11, yaleB12, yaleB15, yaleB16,
    yaleB17, yaleB18, yaleB19, yaleB21, yaleB23, yaleB25, yaleB26, yaleB28, yaleB29, yaleB30, yaleB32, yaleB33,
    yaleB35, yaleB37, yaleB38]"
  - data.val=[yaleB04, yaleB20, yaleB31]
  - data.test=[yaleB09, yaleB24, yaleB36]
  - train.precision=float32
  - eval.splits=[test]
folds: 4
search: {factors: [0.5, 1, 2], length: 0.3}
experiments:
  # The steps of each take about as long as 1,000 of ours, on one thread of a CPU.
  - {experiment: ours_plus, name: ours plus, steps: 900}
  - {experiment: ours_dssim, name: ours, steps: 1000}
  - {experiment: direct, name: direct, steps: 1500}
  - {experiment: pix2pix_dssim, name: pix2pix, steps: 950}
  - {experiment: sfsnet_retrained, name: SfSNet, steps: 600}
  - {experiment: flow, name: flow, steps: 600}
  # These are not told the input's light.
  - {experiment: ours_no_source, name: "ours, no source light", steps: 1000}
  - {experiment: pix2pix_no_source, name: "pix2pix, no source light", steps: 950}
  - {experiment: sfsnet_pretrained, name: "SfSNet, trained on the stage", steps: 600}
  - {experiment: dpr, name: DPR, steps: 1000}
  - {experiment: sipr, name: SIPR, steps: 1050}
  - {experiment: mass_transport, name: mass transport}
  - {experiment: mean_face, name: mean face}
  - {experiment: copy_input, name: copy input}
  - {run: "pretrained:delighter", name: pretrained portrait}
  - {run: "pretrained:field", name: pretrained field}
  - {experiment: photometric_stereo, name: photometric stereo}
score_on:
  virtual stage:
    overrides: [data.type=virtual_stage, eval.metrics.lpips=null]
  environment maps:
    overrides: [data.envmaps=builtin, data.envmap_rotations=1, data.envmap_sources=2, eval.metrics.lpips=null]
  photos:
    photos: {box: [-8, -20, 184, 184]}
