"""The page's server. It listens on loopback alone, and neither it nor the browser sends anything elsewhere."""

import asyncio
import logging
import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from .jobs import BackgroundJobs
from .models import Models
from .routes import Routes

HOST = "127.0.0.1"
USUAL_PORTS = range(7860, 7960)
HEADERS = [
    ("content-security-policy", "default-src 'self'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),  # or the browser would keep copies of the audio
]


@contextmanager
def serving(models: Models, port: int | None = None) -> Iterator[str]:
    """Serve the page and yield its address. Uploads and results stay in a private folder, which is then deleted."""
    with (
        _listening(port) as listener,
        tempfile.TemporaryDirectory(prefix="ps4-") as folder,
        closing(BackgroundJobs()) as jobs,
    ):
        # asyncio sets this only on sockets that it made. Without it, every answer waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The host check keeps out a site that points its own name at this computer.
        app = TrustedHostMiddleware(Routes(models, jobs, Path(folder)).app(), [HOST, "localhost"])
        server = uvicorn.Server(uvicorn.Config(app, headers=HEADERS, log_level="error", lifespan="off", ws="none"))
        logging.getLogger("uvicorn.error").addFilter(_is_a_fault)
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = server.force_exit = True  # a paused player keeps its connection for ever
            thread.join()


def _listening(port: int | None) -> socket.socket:
    for number in [port] if port else USUAL_PORTS:
        with suppress(OSError):
            return socket.create_server((HOST, number))
    raise OSError(f"port {number} is in use, or not open to you; choose another with --port")


def _is_a_fault(record: logging.LogRecord) -> bool:
    """Uvicorn prints a traceback for each connection that is cut off as the page stops."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
