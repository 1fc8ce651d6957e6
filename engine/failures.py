"""Turns an exception into a sentence that tells a person what to do."""

from genjin.errors import GenjinError

_START_IT = "or run `genjin dev` in this folder"


def describe_failure(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return describe_failure(error.exceptions[0])
    if isinstance(error, GenjinError):
        return str(error)
    # Errors are recognised by name, since importing the drivers would slow down every other failure.
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(error).__mro__}
    if "pymongo.ConnectionFailure" in kinds:
        return f"MongoDB does not answer: check mongo_url, {_START_IT}"
    if "pymongo.PyMongoError" in kinds:
        return f"MongoDB refused the request: {str(error).partition(', full error')[0]}"
    if "temporalio.RPCError" in kinds:
        return f"Temporal failed the request: {error}"
    if isinstance(error, RuntimeError) and str(error).startswith("Failed client connect"):
        return f"Temporal does not answer: check TEMPORAL_ADDRESS, {_START_IT}"
    if "aiormq.AMQPError" in kinds:
        return f"RabbitMQ does not answer, or refused the request: check amqp_url, {_START_IT}"
    if isinstance(error, UnicodeDecodeError):
        return f"a file is not {error.encoding.upper()} text: save it as UTF-8"
    if isinstance(error, UnicodeEncodeError):
        return "an argument is not UTF-8 text: check the terminal's encoding"
    if isinstance(error, ModuleNotFoundError) and error.name in ("fcntl", "uvloop"):
        return "this command needs Linux or macOS: on Windows, run it in WSL"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error}\nThis is a fault in genjin. GENJIN_TRACEBACK=1 shows where."
