"""Each workflow as a public function, whose keywords are the fields of its request."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from fourworld._audit.api.marks import mark_with_page
from fourworld._audit.api.workflows import AUDIT, EXTRACT, LEAKAGE, SEARCH, STUDY, TRACE, Options, R, Request, Workflow
from fourworld._audit.marks import marking
from fourworld._audit.marks.request import MarkRequest
from fourworld._audit.runs.preview import Preview

T = TypeVar("T")


def _by_keywords(
    request: Callable[Options, Request], act: Callable[[Request], T], *, like: Callable[..., T]
) -> Callable[Options, T]:
    """It has the name, the docstring and the result of `like`."""

    def function(*arguments: Options.args, **options: Options.kwargs) -> T:
        return act(request(*arguments, **options))

    signature = inspect.signature(request).replace(return_annotation=inspect.signature(like).return_annotation)
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = like.__name__
    function.__doc__, function.__module__ = like.__doc__, __name__
    return function


def _running(workflow: Workflow[Options, Any, R]) -> Callable[Options, R]:
    return _by_keywords(workflow.request, workflow.run_and_report, like=workflow.run)


def _planning(workflow: Workflow[Options, Any, Any]) -> Callable[Options, Preview]:
    assert workflow.plan
    return _by_keywords(workflow.request, workflow.plan, like=workflow.plan)


audit, plan_audit = _running(AUDIT), _planning(AUDIT)
study, plan_study = _running(STUDY), _planning(STUDY)
leakage, plan_leakage = _running(LEAKAGE), _planning(LEAKAGE)
trace, plan_trace = _running(TRACE), _planning(TRACE)
extract, plan_extract = _running(EXTRACT), _planning(EXTRACT)
search = _running(SEARCH)
mark = _by_keywords(MarkRequest, mark_with_page, like=marking.mark)
