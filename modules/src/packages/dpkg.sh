# shellcheck shell=sh disable=SC2016
# Every package that dpkg knows, one on each line.
need dpkg-query
field architecture; dpkg --print-architecture
field packages
dpkg-query -W -f '${Package}\t${Architecture}\t${Version}\t${Section}\t${Provides}\t${db:Status-Status}\n'
