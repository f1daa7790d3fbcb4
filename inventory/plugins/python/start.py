"""Starts the process from which muster's plugin helpers are forked."""

from ansible.utils.display import Display
from muster_helper.server import serve

# Old plugins import this name from the main module.
display = Display()

serve()
