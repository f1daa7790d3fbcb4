#!/bin/sh
[ "$1" = --vault-id ] && echo "sample-$2"
