#!/bin/sh
echo '{"ping": "of a collection"}'
