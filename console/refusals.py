"""What a person sees when a request is refused or fails. A script that asks for JSON gets `{"error": ...}`."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pymongo.errors import PyMongoError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from adapters.background import report
from console.access import Forbidden, Guest, NotSignedIn
from console.addresses import address
from console.rendering import redirect, render
from genjin.errors import Conflict, GenjinError, InvalidInput, NotFound, TooLarge

_STATUS = ((TooLarge, 413), (InvalidInput, 400), (NotFound, 404), (Conflict, 409))


def explain_in(app: FastAPI) -> None:
    for kind in (GenjinError, PyMongoError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, error: Exception) -> Response:
    visitor: Guest = getattr(request.state, "visitor", None) or Guest(request)
    status, message = _explain(visitor, error)
    if status == 503:
        report("request.unavailable", error)
    if "application/json" in request.headers.get("accept", ""):
        return JSONResponse({"error": message}, status)
    if isinstance(error, NotSignedIn) and request.method == "GET":
        return redirect(address("/sign-in", next=None if visitor.here == "/" else visitor.here))
    return render(visitor, "refusal.html", status=status, code=status, message=message)


def _explain(visitor: Guest, error: Exception) -> tuple[int, str]:
    match error:
        case NotSignedIn():
            return 401, visitor.gettext("Your session has ended. Sign in again.")
        case Forbidden():
            return 403, str(error)
        case RequestValidationError():
            field = error.errors()[0]["loc"][-1]
            return 400, visitor.gettext("The value of %(field)s is missing or not valid.", field=field)
        case HTTPException(status_code=404 | 405):
            return error.status_code, visitor.gettext("There is no page at this address.")
        case HTTPException():
            return error.status_code, visitor.gettext("The request is too large, or cannot be read.")
        case PyMongoError():
            return 503, visitor.gettext("The database does not answer. Try again in a moment.")
        case GenjinError():
            status = next((status for kind, status in _STATUS if isinstance(error, kind)), 503)
            return status, visitor.sentence(str(error))
    return 500, visitor.gettext("Something went wrong in genjin. The console's log has the details.")
