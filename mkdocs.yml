# `nox -s docs` builds the site. The home page is README.md.
site_name: relightlab
use_directory_urls: false  # so that it opens from a folder too
hooks: [docs/site_hooks.py]
exclude_docs: |
  /site_hooks.py
  __pycache__/
theme:
  name: material
  font: false  # nothing is fetched from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Home: index.md
  - Getting started:
      - getting-started/tutorial.md
      - getting-started/concepts.md
      - getting-started/configuration.md
      - getting-started/runs.md
      - getting-started/conventions.md
      - getting-started/glossary.md
  - Guides:
      - guides/relighting.md
      - guides/data.md
      - guides/captures.md
      - guides/faceolat.md
      - guides/sweeps.md
      - guides/comparing.md
      - guides/wandb.md
      - guides/sharing.md
      - guides/hardware.md
  - Extending:
      - extending/plugins.md
      - extending/training.md
      - extending/development.md
  - Methods:
      - methods/portrait.md
      - methods/physics-guided.md
      - methods/reflectance-field.md
      - methods/baselines.md
  - Benchmark:
      - benchmark/protocol.md
      - benchmark/results.md
      - benchmark/photo-scores.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/settings.md
      - reference/components.md
      - reference/citing.md
