"""Loads ansible-core once, and forks a helper for each socket that muster sends."""

import contextlib
import faulthandler
import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from . import controller
from .calls import answer_calls

FOLDER = Path(__file__).parent.parent


def serve() -> NoReturn:
    """Ends every helper, and removes the private folder, when muster exits in any way."""
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    restore_environment()
    controller.prepare()
    # Helpers are never waited for, so their ids cannot pass to other processes that muster might then signal.
    helpers = []
    try:
        while descriptors := socket.recv_fds(control, 1, 2)[1]:
            if (pid := os.fork()) == 0:
                control.close()
                run_helper(*descriptors)
            helpers.append(pid)
            for descriptor in descriptors:
                os.close(descriptor)
    finally:
        for pid in helpers:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        shutil.rmtree(FOLDER, ignore_errors=True)
    os._exit(0)


def restore_environment() -> None:
    """Ansible has read its settings, so the programs that plugins start get the operator's own environment."""
    for name, value in json.loads(sys.argv.pop()).items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


def run_helper(channel: int, log: int) -> NoReturn:
    """Whatever a plugin prints, and its stack if it crashes or hangs, goes to `log`."""
    exit_now = os._exit
    pid = os.getpid()

    def exit_with_stack(code: int) -> NoReturn:
        if os.getpid() == pid:
            faulthandler.dump_traceback(1, all_threads=False)
        exit_now(code)

    try:
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.set_inheritable(channel, False)
        faulthandler.enable(1, all_threads=False)
        faulthandler.register(signal.SIGUSR1, 1, all_threads=False)
        setattr(os, "_exit", exit_with_stack)  # noqa: B010
        answer_calls(socket.socket(fileno=channel))
    except BaseException as error:
        print(repr(error), flush=True)
    exit_now(0)
