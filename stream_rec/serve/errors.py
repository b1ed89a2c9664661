"""Every refusal has one shape: the reason, and each bad field by name."""

import logging

from litestar import Request, Response
from litestar.exceptions import HTTPException

from stream_rec.events.checks import InvalidField
from stream_rec.serve.answers import Problem, Refusal

SPELLED_OUT = 3  # problems that the one-line reason repeats


class Problems(ValueError):
    def __init__(self, problems: list[Problem]) -> None:
        reasons = list(map(_spelled_out, problems[:SPELLED_OUT]))
        if len(problems) > SPELLED_OUT:
            reasons.append(f"and {len(problems) - SPELLED_OUT:,} more")
        super().__init__("; ".join(reasons))
        self.problems = problems


def _spelled_out(problem: Problem) -> str:
    place = "" if problem.index is None else f"event {problem.index}: "
    return place + problem.message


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
