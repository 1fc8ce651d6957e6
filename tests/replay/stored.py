"""Where the recordings are, and what the recorder and the tests must agree on."""

from pathlib import Path

HERE = Path(__file__).parent
FLOWS = HERE / "flows"
HISTORIES = HERE / "histories"
DOCUMENTS = HERE / "documents.json"
SECRET_KEY = "the key of the recorded documents"
