"""Serves the WSGI application of a module on a loopback port."""

import importlib
import sys

if __name__ == "__main__":
    module, port = sys.argv[1:3]
    del sys.argv[1:3]  # the application reads the rest of the command line
    application = importlib.import_module(module).application

    import waitress
    from waitress.channel import HTTPChannel

    # waitress 3.0 can flush a buffer from two threads at once, which garbles a response.
    def flush_alone(channel, do_close=True, flush=HTTPChannel._flush_some):
        with channel.outbuf_lock:
            return flush(channel, do_close)

    HTTPChannel._flush_some = flush_alone

    # With more threads, Placement's pool of database connections runs dry.
    waitress.serve(application, host="127.0.0.1", port=int(port), threads=6, connection_limit=500)
