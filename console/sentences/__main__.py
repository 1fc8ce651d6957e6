"""Prints each string that has no Chinese, as an entry to fill in: `python -m console.sentences [console|engine]`."""

import sys

from babel.messages.pofile import write_po

from console.sentences.missing import missing_from_the_console, missing_from_the_engine

FINDERS = {"console": missing_from_the_console, "engine": missing_from_the_engine}

if unknown := set(sys.argv[1:]) - set(FINDERS):
    sys.exit(f"{', '.join(unknown)}: write console, engine, or nothing for both")
catalogues = [FINDERS[part]() for part in sys.argv[1:] or FINDERS]
for missing in catalogues:
    write_po(sys.stdout.buffer, missing, width=0, omit_header=True)
sys.exit(any(len(missing) for missing in catalogues))
