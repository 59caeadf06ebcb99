import asyncio
import socket
import threading
from contextlib import contextmanager

import uvicorn

from firstsight.server.web import _Impatient, listen


class _QuickToStop(uvicorn.Server):
    """uvicorn's own naps twice for a tenth of a second."""

    async def main_loop(self):
        while not self.should_exit:
            await asyncio.sleep(0.01)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await asyncio.gather(*self.server_state.tasks)
        await asyncio.sleep(0)


@contextmanager
def on_a_thread(app, port=0):
    """Serves the app and gives its port, much sooner than the command would."""
    server = _QuickToStop(uvicorn.Config(app, http=_Impatient, log_config=None, lifespan="off"))
    with listen("127.0.0.1", port) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
