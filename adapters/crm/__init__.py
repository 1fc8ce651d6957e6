"""The CRM's own documents."""
