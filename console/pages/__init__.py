"""The routes of the pages, one file for each area. Their templates are in `console/templates`."""
