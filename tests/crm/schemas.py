"""Two CRMs for the tests: one has the names that genjin assumes, and the other has a different name for everything.

Tests are written in the assumed names, and a schema translates. It fails a test in which genjin wrote an assumed
name where the CRM has its own.
"""

from adapters.crm.fields import FIELDS
from adapters.crm.settings import Collections, CrmSettings
from genjin.crm.keys import JOB_TYPES, KEYS

_MODELS = CrmSettings().models
_COLLECTIONS = Collections().model_dump()
_TABLE_OF = {name: table for table, name in _COLLECTIONS.items()} | dict.fromkeys(_MODELS.values(), "objects")
_INNER_TABLES = {"objects": ("links", "geo"), "groups": ("stages",)}


class AssumedSchema:
    settings = property(lambda self: {})
    id_suffix, date_suffix, html_suffix = "Id", "At", "Html"

    def name(self, assumed, *, within=""):
        return assumed

    def collection(self, name):
        bucket, dot, part = name.partition(".")
        return self.name(bucket) + dot + part if bucket in _TABLE_OF else name

    def model(self, name):
        """As events name it."""
        return name

    def stored_model(self, name):
        return self.name(name) if name in _MODELS else name

    def field(self, table, name):
        return self.name(name, within=table) if name in FIELDS[table] else name

    def key(self, table, name):
        return self.name(name, within=table) if name in KEYS[table] else name

    def stored(self, collection, document):
        """The document as this CRM would store it."""
        return self._document(_TABLE_OF[collection], document, back=False)

    def unstored(self, collection, document):
        return self._document(_TABLE_OF[collection], document, back=True) if collection in _TABLE_OF else document

    def _document(self, table, value, back):
        if isinstance(value, list):
            return [self._document(table, item, back) for item in value]
        if not isinstance(value, dict):
            return value
        fields = self._translated(table, FIELDS[table], value, back=True) if back else dict(value)
        for inner in fields.keys() & _INNER_TABLES.get(table, ()):
            fields[inner] = self._document(inner, fields[inner], back)
        for name, spellings in (
            ("model", {model: self.stored_model(model) for model in _MODELS}),
            ("status", {status: self.field("attach_statuses", status) for status in FIELDS["attach_statuses"]}),
        ):
            if name in fields and name in FIELDS[table]:
                assumed = {theirs: ours for ours, theirs in spellings.items()}
                fields[name] = assumed[fields[name]] if back else spellings.get(fields[name], fields[name])
        return fields if back else self._translated(table, FIELDS[table], fields, back=False)

    def _translated(self, table, known, value, back):
        if not isinstance(value, dict):
            return value
        names = {name: self.name(name, within=table) for name in known}
        if back:
            assert not [name for name in value if names.get(name, name) != name], f"an assumed name in {table}: {value}"
            names = {theirs: ours for ours, theirs in names.items()}
        return {names.get(name, name): item for name, item in value.items()}

    def _spelt(self, table, value):
        return self._translated(table, KEYS[table], value, back=False)

    def message(self, message):
        """The message as this CRM would publish it."""
        message = dict(message)
        if "data" in message:
            message["data"] = self._data(message.get("type"), message["data"])
        if isinstance(message.get("chained"), list):
            entries = [
                entry | {"data": self._data(entry["action"], entry["data"])} if "data" in entry else entry
                for entry in message["chained"]
            ]
            message["chained"] = [self._spelt("chained", entry) for entry in entries]
        return self._spelt("flowEvent", self._spelt("envelope", message))

    def _data(self, kind, data):
        if kind not in JOB_TYPES or not isinstance(data, dict):
            return self._spelt("flowEvent", data)
        data = dict(data)
        for table in data.keys() & {"resultHandler", "retry", "geo"}:
            data[table] = self._spelt(table, data[table])
        if isinstance(data.get("links"), list):
            data["links"] = [self._spelt("links", link) for link in data["links"]]
        return self._spelt(kind, data)

    def report(self, message):
        """A job's result message, back in the assumed names."""
        message = self._translated("envelope", KEYS["envelope"], message, back=True)
        data = self._translated("outcome", KEYS["outcome"], message["data"], back=True)
        for table in data.keys() & {"result", "error"}:
            data[table] = self._translated(table, KEYS[table], data[table], back=True)
        return message | {"data": data}


class RenamedSchema(AssumedSchema):
    id_suffix, date_suffix, html_suffix = "_ref", "_time", "_markup"

    def name(self, assumed, *, within=""):
        """Spelt backwards, and different in every table."""
        return f"{within[::-1]}_{assumed[::-1]}".lower()

    def model(self, name):
        return "application" if name == "requisition" else name

    @property
    def settings(self):
        return {
            "models": {self.model(model): self.collection(name) for model, name in _MODELS.items()},
            "stored_models": {self.model(model): self.stored_model(model) for model in _MODELS},
            "requisition_model": self.model("requisition"),
            "collections": {setting: self.collection(name) for setting, name in _COLLECTIONS.items()},
            "fields": {table: {name: self.field(table, name) for name in names} for table, names in FIELDS.items()},
            "keys": {table: {name: self.key(table, name) for name in names} for table, names in KEYS.items()},
            "id_fields": [f"*{self.id_suffix}"],
            "date_fields": [f"*{self.date_suffix}"],
            "html_suffix": self.html_suffix,
        }


SCHEMAS = {"assumed": AssumedSchema(), "renamed": RenamedSchema()}
ASSUMED = SCHEMAS["assumed"]
