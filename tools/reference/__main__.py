"""`python -m tools.reference FOLDER` writes the generated files there, and CITATION.cff beside it."""

import sys
from pathlib import Path

from relightlab.utils.files import write_text
from tools.reference import generated_files

for name, text in generated_files().items():
    write_text(Path(sys.argv[1], name), text)
