"""Where the CRM keeps its documents."""

from adapters.section import Section


class CrmSettings(Section):
    pass


class CrmWorkspace(Section):
    """The CRM's part of `[workspaces.NAME]`."""
