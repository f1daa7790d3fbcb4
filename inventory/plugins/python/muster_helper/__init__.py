"""Runs Ansible's Python plugins for muster, with the installed ansible-core."""
