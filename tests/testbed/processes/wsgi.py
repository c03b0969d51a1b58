"""Serves the WSGI application of a module on a loopback port."""

import importlib
import sys

if __name__ == "__main__":
    module, port = sys.argv[1:3]
    del sys.argv[1:3]  # the application reads the rest of the command line
    application = importlib.import_module(module).application

    import waitress
    from waitress.task import WSGITask

    # Nova's scheduler reaches Placement before it forks. If that connection were kept open, its
    # workers would share it and get each other's answers. uWSGI closes each one too.
    def execute_and_close(task, execute=WSGITask.execute):
        task.request.headers["CONNECTION"] = "close"
        execute(task)

    if module.startswith("placement"):
        WSGITask.execute = execute_and_close

    # With more threads, Placement's pool of database connections runs dry.
    waitress.serve(application, host="127.0.0.1", port=int(port), threads=6, connection_limit=500)
