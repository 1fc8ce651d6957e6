"""`python -m console.sentences` prints each string that has no Chinese, as an entry to fill in."""

import sys

from babel.messages.catalog import Catalog
from babel.messages.pofile import write_po

from console.language import console_catalogues, read_catalogue
from console.sentences.console_strings import console_strings

catalogues = [read_catalogue(path) for path in console_catalogues()]
missing = Catalog(locale="zh")
for message in console_strings():
    if not any((known := catalogue.get(message.id, message.context)) and known.string for catalogue in catalogues):
        missing[message.id] = message
write_po(sys.stdout.buffer, missing, width=0, omit_header=True)
sys.exit(1 if len(missing) else 0)
