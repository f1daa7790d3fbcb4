needs_play: "{{ folder }}"
