"""Translate PTX, the assembly language that NVRTC emits, to C."""

from .syntax import UnknownPtxError
from .translation import translate

__all__ = ["UnknownPtxError", "translate"]
