"""An object that lives in a child process, so that its work has a core of its own and does not hold up the loop."""

import asyncio
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Concatenate

from genjin.errors import Unavailable


class ChildObject[ObjectT]:
    """The child calls `make`. It ends with `close`, or when this process ends."""

    def __init__(self, make: Callable[[], ObjectT]) -> None:
        # A fork would copy the locks of this process's other threads.
        context = multiprocessing.get_context("spawn")
        self._connection, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end,), daemon=True)
        self._process.start()
        other_end.close()
        self._unsent: list[object] = [make]

    async def call[**Arguments, ResultT](
        self,
        method: Callable[Concatenate[ObjectT, Arguments], ResultT],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> ResultT:
        """One call at a time. What the method raises is raised here."""
        self._unsent.append((method, arguments, named))
        error, result = await asyncio.to_thread(self._exchange)
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _exchange(self) -> Any:
        try:
            while self._unsent:
                self._connection.send(self._unsent.pop(0))
            return self._connection.recv()
        except EOFError, ConnectionError:
            raise Unavailable("a child process stopped before its work was done, perhaps for lack of memory") from None


def _serve(connection: Connection) -> None:
    # Ctrl-C reaches both processes, and the parent ends this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        served = connection.recv()()
        while True:
            method, arguments, named = connection.recv()
            try:
                answer = None, method(served, *arguments, **named)
            except Exception as error:
                connection.send((error, None))
            else:
                connection.send(answer)
