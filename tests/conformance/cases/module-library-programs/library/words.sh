#!/bin/sh
. "$1"
echo 'a banner'
printf '{"changed": true, "said": ["%s", "%s", "%s", "%s", "%s"]}\n' "$text" "$number" "$items" "$extra" "$_ansible_check_mode"
