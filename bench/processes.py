"""An object that lives in a fresh process, so that it has a memory peak, thread pools and imports of its own."""

import multiprocessing
import signal
import traceback

from programs import Unavailable


class Broken(Exception):
    """A call raised, or its process died. The first line of the message says how."""


def _outcome(target, method, arguments):
    try:
        return getattr(target, method)(*arguments)
    except Unavailable as error:
        return error
    except Exception as error:
        return Broken(f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}")


def _serve(pipe, target):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    try:
        while True:
            pipe.send(_outcome(target, *pipe.recv()))
    except (EOFError, BrokenPipeError):
        return


class Host:
    """Calls the methods of `target` in a fresh process or, if `shared`, in this one. Between calls it sleeps."""

    def __init__(self, target, shared=False):
        self.target, self.shared, self.process = target, shared, None

    def call(self, method, *arguments):
        outcome = _outcome(self.target, method, arguments) if self.shared else self._ask(method, arguments)
        if isinstance(outcome, Unavailable | Broken):
            raise outcome
        return outcome

    def _ask(self, method, arguments):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.target))
            self.process.start()
            theirs.close()
        try:
            self.pipe.send((method, arguments))
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Broken(f"its process ended with code {self.process.exitcode}; if memory ran out, use fewer --rows")

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
        self.target = self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
