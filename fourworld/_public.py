"""The public API, which `fourworld` imports when one of its names is first used."""

from fourworld._audit.api.corpora import dedup, mine
from fourworld._audit.api.reported import (
    audit,
    extract,
    leakage,
    mark,
    plan_audit,
    plan_extract,
    plan_leakage,
    plan_study,
    plan_trace,
    search,
    study,
    trace,
)
from fourworld._audit.api.scores import scores
from fourworld._audit.api.stored import report
from fourworld._audit.api.verified import NotConfirmed, Verification, verify
from fourworld._audit.claims.exchange import observe
from fourworld._audit.extract.results import ExtractResult
from fourworld._audit.findings.results import AuditResult, ClaimResult
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.leakage.results import LeakageResult
from fourworld._audit.marks.results import MarkResult, TraceResult
from fourworld._audit.runs.preview import Preview
from fourworld._audit.scores.classifier import Prediction
from fourworld._audit.scores.text import Answer
from fourworld._audit.search.results import SearchResult
from fourworld._audit.study.results import StudyResult
from fourworld._families.errors import InputError, RunError
from fourworld._shadows.checkpoint import recipe
from fourworld._shadows.models import network
from fourworld._shadows.models.functions import TrainingSet

__all__ = [
    "Answer",
    "AuditResult",
    "ClaimResult",
    "ExtractResult",
    "InputError",
    "LeakageResult",
    "MarkResult",
    "NotConfirmed",
    "Prediction",
    "Preview",
    "RunError",
    "SearchResult",
    "StudyResult",
    "TraceResult",
    "TrainingSet",
    "Verdict",
    "Verification",
    "audit",
    "dedup",
    "extract",
    "leakage",
    "mark",
    "mine",
    "network",
    "observe",
    "plan_audit",
    "plan_extract",
    "plan_leakage",
    "plan_study",
    "plan_trace",
    "recipe",
    "report",
    "scores",
    "search",
    "study",
    "trace",
    "verify",
]
