# `nox -s docs` builds the site. The home page and the navigation come from README.md.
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
  anchors: warn
  unrecognized_links: warn
