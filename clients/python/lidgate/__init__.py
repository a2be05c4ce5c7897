"""Guard an AI agent's tool functions with Lidgate. The service decides; this package only asks and obeys."""

from ._gate import Gate
from ._verdict import Refusal, ToolError, Unlock, Verdict

__all__ = ["Gate", "Refusal", "ToolError", "Unlock", "Verdict"]
