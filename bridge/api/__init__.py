"""The HTTP API. Each file here that defines `router` (made by `access.api_router`) is served under `/v1`."""

import importlib
import pkgutil

from fastapi import APIRouter

router = APIRouter(prefix="/v1")

for _file in pkgutil.iter_modules(__path__):
    if _routes := getattr(importlib.import_module(f"{__name__}.{_file.name}"), "router", None):
        router.include_router(_routes)
