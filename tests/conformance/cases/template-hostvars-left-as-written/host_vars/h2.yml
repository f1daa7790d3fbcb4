url: "http://{{ play_only }}/"
port: 80
site: {good: "p{{ port }}", bad: ["{{ play_only }}", "{{ inventory_hostname }}"]}
indirect: "{{ url }}index"
handled: "{{ url | default('no url') }}"
