from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Unlock:
    """An evidence rule that could lift a refusal, and the names to submit for it."""

    evidence: str
    submit: tuple[str, ...] = ()
    about: str = ""


@dataclass(frozen=True)
class Verdict:
    """The gate's answer. With nothing set, it denies."""

    verdict: str = "deny"
    id: str = ""
    reason: str = ""
    rule: str = ""
    args: dict[str, Any] | None = None
    result: Any = None
    warning: str = ""
    unlock: tuple[Unlock, ...] = ()
    retry_after: int = 0
    stop: bool = False
    finish: bool = False
    needs: dict[str, Any] = field(default_factory=dict)

    @property
    def runs(self) -> bool:
        return self.verdict in ("allow", "rewrite")

    def __bool__(self) -> bool:
        return self.runs


def read_verdict(answer: dict[str, Any]) -> Verdict:
    known = {f.name: answer[f.name] for f in fields(Verdict) if f.name in answer}
    known["unlock"] = tuple(Unlock(u["evidence"], tuple(u["submit"] or ()), u.get("about", "")) for u in answer.get("unlock", ()))
    return Verdict(**known)


class Refusal(str):
    """What a guarded function returns in place of its result: text for the model, with the verdict."""

    verdict: Verdict


def refusal(verdict: Verdict) -> Refusal:
    lines = [f"Lidgate refused this: {verdict.reason}" + (f" ({verdict.rule})" if verdict.rule else "")]
    if verdict.retry_after:
        lines.append(f"Try again in {verdict.retry_after} s.")
    for u in verdict.unlock:
        about = f" ({u.about})" if u.about else ""
        lines.append(
            f'The evidence "{u.evidence}" can unlock it once{about}: '
            f"submit {', '.join(u.submit)} as evidence for the id {verdict.id}, then repeat the same action."
        )
    text = Refusal("\n".join(lines))
    text.verdict = verdict
    return text


class ToolError(Exception):
    """Stands in for a tool's own exception when the policy masks or withholds its message."""
