"""Runs a module on the host. The input is a line of packed files, and then the arguments."""

import sys

# Nothing is imported from the current folder, which others may be able to write to.
sys.path[:] = filter(None, sys.path)


def unpack(root: str) -> None:
    import binascii
    import os
    import zlib

    for entry in sys.stdin.buffer.readline().decode().split():
        name, packed = entry.split(":")
        folder = root
        for package in name.split("/")[:-1]:
            folder = os.path.join(folder, package)
            if not os.path.isdir(folder):
                os.makedirs(folder)
                open(os.path.join(folder, "__init__.py"), "w").close()
        with open(os.path.join(root, name), "wb") as file:
            file.write(zlib.decompress(binascii.a2b_base64(packed)))


def report(error: BaseException) -> None:
    """Prints an exception and its causes as the module's result."""
    import json
    import traceback

    reasons = [str(error)]
    cause = error.__cause__
    while cause and len(reasons) < 10:
        reasons.append(str(cause))
        cause = cause.__cause__
    message = ": ".join([reason.rstrip(". ") for reason in reasons[:-1]] + reasons[-1:])
    result = {"failed": True, "msg": "Task failed: Module failed: " + message, "exception": traceback.format_exc()}
    print("\n" + json.dumps(result))
    sys.exit(1)


def main(work: str, name: str, reports_exceptions: str) -> None:
    import importlib
    import json
    import runpy

    root = work + "/code"
    unpack(root)
    arguments = json.loads(sys.stdin.buffer.read().decode())
    arguments["_ansible_tmpdir"] = work + "/"
    sys.path.insert(0, root)
    sys.dont_write_bytecode = True
    del sys.argv[1:]
    basic = vars(importlib.import_module("ansible.module_utils.basic"))
    basic["_ANSIBLE_ARGS"] = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode()
    basic["_ANSIBLE_PROFILE"] = "legacy"
    # A module needs these globals to restart itself under another Python.
    respawn_globals = {"_module_fqn": name, "_modlib_path": root}
    try:
        runpy.run_module(name, respawn_globals, "__main__", alter_sys=True)
    except Exception as error:
        if reports_exceptions:
            report(error)
        raise


main(*sys.argv[1:])
