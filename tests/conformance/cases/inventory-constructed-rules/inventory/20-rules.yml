plugin: constructed
leading_separator: false
compose:
  label: site ~ '-' ~ inventory_hostname
  half: cpus // 2
groups:
  large: cpus > 4
  with-half: half is defined
keyed_groups:
  - {key: tags, prefix: tag, trailing_separator: false}
  - {key: disks, prefix: disk, separator: "__", parent_group: disks}
  - {key: zone, default_value: nowhere}
  - {key: label, parent_group: "{{ site }}"}
