#!/bin/sh
echo '{"said": "hello"}'
