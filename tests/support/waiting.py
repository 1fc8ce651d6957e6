import asyncio
import inspect
import time


async def eventually(check, timeout=20):
    """Call `check`, sync or async, until it returns something truthy without failing an assertion; return that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            raise AssertionError(f"{getattr(check, '__name__', check)} returned {value!r}")
        except AssertionError as error:
            if time.monotonic() >= deadline:
                error.add_note(f"Still failing after {timeout} s.")
                raise
        await asyncio.sleep(0.05)
