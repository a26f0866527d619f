"""Run the manual's examples on simulated boards, and write their output beneath them.

    python tools/write_examples.py [PAGE...]

Run it on an idle computer, or the examples will show warnings of a busy board. tests/support/examples.py says
how a page marks its examples.
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from npufleet.conversion import converters
from support import examples, needs


def install_converters():
    """Or the first `convert` would announce them in the manual, with a path on this computer."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, XDG_CACHE_HOME=f"{home}/.cache"):
        needs.share_converters(Path(home))
        converters.install([converters.ONNX2TF, converters.QUANTIZER], lambda event: print(event.text))


def main():
    install_converters()
    pages = [Path(name) for name in sys.argv[1:]] or filter(examples.has_examples, examples.PAGES)
    with tempfile.TemporaryDirectory() as practice_files:
        examples.write_practice_files(practice_files)
        for page in pages:
            print(page.name, flush=True)
            text = page.read_text(encoding="utf-8")
            for example in reversed(list(examples.run_examples(page, practice_files))):
                start, end = example.span
                text = text[:start] + example.printed + text[end:]
            page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
