"""Every refusal has one shape: the reason, and each bad field by name."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException

from stream_rec.events.checks import InvalidField
from stream_rec.serve.answers import Problem, Refusal

SPELLED_OUT = 3  # problems that the one-line reason repeats


class Problems(ValueError):
    def __init__(self, problems: list[Problem]) -> None:
        some = [
            problem.message
            if problem.index is None
            else f"event {problem.index}: {problem.message}"
            for problem in problems[:SPELLED_OUT]
        ]
        more = [f"and {len(problems) - len(some):,} more"] if problems[SPELLED_OUT:] else []
        super().__init__("; ".join(some + more))
        self.problems = problems


def _invalid(_: Request, error: Problems) -> Response:
    return Response(Refusal(str(error), error.problems), status_code=422)


def _invalid_field(request: Request, error: InvalidField) -> Response:
    field = "after" if error.field == "token" else error.field
    return _invalid(request, Problems([Problem(field, str(error))]))


def _unavailable(_: Request, error: OSError) -> Response:
    return Response(Refusal(str(error), []), status_code=503, headers={"retry-after": "1"})


def _refused(_: Request, error: HTTPException) -> Response:
    return Response(Refusal(error.detail, []), status_code=error.status_code, headers=error.headers)


def _failed(_: Request, error: Exception) -> Response:
    logging.getLogger(__name__).error("a request failed", exc_info=error)
    return Response(Refusal("the server failed; its log says why", []), status_code=500)


HANDLERS: dict[Any, Any] = {
    Problems: _invalid,
    InvalidField: _invalid_field,
    OSError: _unavailable,
    HTTPException: _refused,
    Exception: _failed,
}
