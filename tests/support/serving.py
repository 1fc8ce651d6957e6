import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn


class _EmbeddedServer(uvicorn.Server):
    def capture_signals(self):
        # Ctrl-C belongs to the test run.
        return nullcontext()


@asynccontextmanager
async def serve(app):
    """Serve an ASGI app on a free loopback port, in the running loop, and yield its base URL."""
    server = _EmbeddedServer(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
    # asyncio turns off Nagle's algorithm only on sockets that name their protocol.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not server.started:
                done, _ = await asyncio.wait([serving], timeout=0.005)
                assert not done, "the app did not start"
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
