"""What it takes to run several services in one process on SQLite."""

import collections
import contextlib
import socketserver
import sqlite3
import threading
from wsgiref import simple_server

from oslo_db.sqlalchemy import enginefacade


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 128


class _QuietHandler(simple_server.WSGIRequestHandler):
    def log_message(self, *args):
        pass


def serve(application):
    """Serve a WSGI application on a free loopback port, and return its URL."""
    server = simple_server.make_server("127.0.0.1", 0, application, _Server, _QuietHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def create_database(path):
    """In WAL mode, readers and the writer do not block each other."""
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")


def serialise_writers():
    """SQLite fails a transaction that reads and then writes if another wrote in between. Nova's
    are like that, so let one writer at a time into each file, as Nova's own tests do."""
    manager = enginefacade._TransactionContextManager
    original = manager._transaction_scope
    locks = collections.defaultdict(threading.RLock)

    @contextlib.contextmanager
    def scope(self, context):
        is_writer = self._mode is enginefacade._WRITER
        lock = (
            locks[self._factory._url_cfg["connection"]] if is_writer else contextlib.nullcontext()
        )
        with lock, original(self, context) as resource:
            yield resource

    manager._transaction_scope = scope
