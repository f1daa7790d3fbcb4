#!/bin/sh
echo ran >>out/script
