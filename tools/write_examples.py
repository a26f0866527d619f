"""Run the manual's examples on simulated boards, and write their output beneath them.

    python tools/write_examples.py [PAGE...]

Run it on an idle computer, or the examples will show warnings of a busy board. tests/support/examples.py says
how a page marks its examples.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support import examples


def main():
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
