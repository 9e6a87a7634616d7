"""Judges the calls that a whole model makes, on their real inputs."""

from .session import Audit, audit

__all__ = ["Audit", "audit"]
