"""The editor's routes."""

from fastapi import APIRouter

router = APIRouter()
