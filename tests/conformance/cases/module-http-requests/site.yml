- hosts: all
  gather_facts: false
  vars:
    base: "http://127.0.0.1:{{ port.stdout }}"
    requests:
      - {path: /, method: PUT, force: true, headers: {Empty: ""}}
      - {path: /, method: POST, body_format: json}
      - {path: /, method: POST, body_format: form-urlencoded, body: {a: [1, 2], b: null, c: d e}}
      - {path: "/?status=301&Location=/next", method: PUT, body: text, follow_redirects: all}
      - {path: "/?status=302&Location=/next", method: POST, body: text, follow_redirects: urllib2}
      - {path: "/?status=307&Location=/next", method: POST, body: text, follow_redirects: all}
      - {path: "/?status=307&Location=/next", method: POST, body: text, follow_redirects: urllib2}
      - {path: "/?status=302&Location=/next&Set-Cookie=a%3D1"}
      - {path: "/?status=302&Location=/next&Set-Cookie=a%3D1%3BPath%3D/other"}
      - {path: "/?status=302&Location=/next", force_basic_auth: true, url_username: ann, url_password: open-sesame}
      - path: "/?status=302&Location=/next"
        force_basic_auth: true
        url_username: ann
        url_password: open-sesame
        unredirected_headers: [authorization]
      - {path: /, url_username: ann, url_password: open-sesame}
      - {path: "/?Content-Encoding=gzip"}
      - {path: "/?Content-Encoding=aws-chunked"}
    proxies:
      - {all_proxy: "{{ base }}"}
      - {HTTP_PROXY: "{{ base }}", http_proxy: ""}
      - {http_proxy: "{{ base }}", NO_PROXY: "other, 127.0.0.1:{{ port.stdout }}"}
      - {http_proxy: "{{ base }}", no_proxy: "127.0.0.1:1"}
      - {http_proxy: "{{ base }}", no_proxy: 127.0.0.0/8}
  tasks:
    - {command: python3 server.py, register: port}
    - uri:
        url: "{{ base }}{{ item.path }}"
        method: "{{ item.method | default('GET') }}"
        body: "{{ item.body | default(omit) }}"
        body_format: "{{ item.body_format | default('raw') }}"
        follow_redirects: "{{ item.follow_redirects | default('safe') }}"
        force: "{{ item.force | default(false) }}"
        force_basic_auth: "{{ item.force_basic_auth | default(false) }}"
        headers: "{{ item.headers | default({}) }}"
        unredirected_headers: "{{ item.unredirected_headers | default([]) }}"
        url_username: "{{ item.url_username | default(omit) }}"
        url_password: "{{ item.url_password | default(omit) }}"
        status_code: [200, 307]
      loop: "{{ requests }}"
      register: replies
    - copy:
        dest: out/requests
        mode: "0644"
        content: |
          {% for reply in replies.results %}
          {{ reply.status }} {{ reply.json | to_json(sort_keys=true) }} {{ reply.cookies_string | default('-') }} {{ reply.location | default('-') | replace(base, 'BASE') }}
          {% endfor %}
    - {uri: {url: "{{ base }}/"}, environment: "{{ item }}", loop: "{{ proxies }}", register: routes}
    - uri: {url: "{{ base }}/?text=%D0%B4%D0%B0&Content-Type=text/plain%3Bcharset%3D%22KOI8-R%22", return_content: true}
      register: russian
    - copy:
        dest: out/others
        mode: "0644"
        content: "{{ routes.results | map(attribute='json.proxied') | join(' ') }} {{ russian.content }}"
    - {uri: {url: "{{ base }}/", method: POST, body: {a: 1}}, ignore_errors: true}

    - file: {path: out/folder, state: directory, mode: "0755"}
    - get_url: {url: "{{ base }}/a%20b", dest: out/folder}
    - uri: {url: "{{ base }}/c%20d/", dest: out/folder}
    - get_url: {url: "{{ base }}/plain?Content-Disposition=inline%3Bfilename%3Dshown", dest: out/folder}
    - get_url: {url: "{{ base }}/e?Content-Disposition=attachment%3B%20filename%3D%22../f%3Bg%22", dest: out/folder}
    - get_url: {url: "{{ base }}/?Content-Encoding=gzip", dest: ./packed, decompress: false}
    - command: gzip -t packed
    - {get_url: {url: "{{ base }}/file", dest: out/absent/}, ignore_errors: true}
    - uri: {url: "{{ base }}/stop"}
