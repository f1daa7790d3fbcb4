#!/bin/sh
# WANT_JSON
level=$(grep -o '"level": "[a-z]*"' "$1")
echo "{${level:-\"level\": null}}"
