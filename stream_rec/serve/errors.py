"""Every refusal has one shape: the reason, and each bad field by name."""

import logging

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


def response(_: Request, error: Exception) -> Response:
    if isinstance(error, InvalidField):
        field = "after" if error.field == "token" else error.field
        error = Problems([Problem(field, str(error))])
    if isinstance(error, Problems):
        return Response(Refusal(str(error), error.problems), status_code=422)
    if isinstance(error, OSError):
        return Response(Refusal(str(error), []), status_code=503, headers={"retry-after": "1"})
    if isinstance(error, HTTPException):
        refusal = Refusal(error.detail, [])
        return Response(refusal, status_code=error.status_code, headers=error.headers)
    logging.getLogger(__name__).error("a request failed", exc_info=error)
    return Response(Refusal("the server failed; its log says why", []), status_code=500)
