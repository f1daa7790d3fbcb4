# The file and command modules, with nothing that BusyBox lacks.
- hosts: target
  gather_facts: false
  vars: {top: /tmp/work, awkward: "it's a \"$name\" `é` *"}
  tasks:
    - ping:
    - {file: {path: "{{ top }}/{{ item }}", state: directory, mode: "2750", owner: ops, group: plain}, loop: [a/b, parts, unpacked]}
    - copy: {dest: "{{ top }}/{{ awkward }}", content: "{{ awkward }}\n", mode: "u=rw,g=r,o=", owner: plain}
    - copy: {dest: "{{ top }}/large", content: "{{ '0123456789' * 20000 }}", mode: "0604"}
    - copy: {dest: "{{ top }}/a/", src: tree, mode: "0640", directory_mode: "0755"}
    - copy: {dest: "{{ top }}/again", src: "{{ top }}/large", remote_src: true, validate: "grep -q 789 %s"}
    - {copy: {dest: "{{ top }}/again", content: refused, validate: "grep -q 789 %s"}, ignore_errors: true}
    - template: {src: greeting.j2, dest: "{{ top }}/greeting", group: ops}
    - file: {path: "{{ top }}/link", src: greeting, state: link}
    - file: {path: "{{ top }}/hard", src: "{{ top }}/large", state: hard}
    - file: {path: "{{ top }}/dated", state: touch, modification_time: "202001020304.05", access_time: "202001020304.05"}
    - file: {path: "{{ top }}/a/b", state: directory, recurse: true, owner: plain}
    - {lineinfile: {path: "{{ top }}/lines", create: true, regexp: "^{{ item }}=", line: "{{ item }}=on", owner: ops}, loop: [x, y]}
    - blockinfile: {path: "{{ top }}/lines", block: "one\ntwo", insertafter: ^x}
    - replace: {path: "{{ top }}/lines", regexp: "^(y)=on$", replace: '\1=on # set'}
    - community.general.ini_file: {path: "{{ top }}/settings", section: main, option: size, value: 3}
    - {copy: {dest: "{{ top }}/parts/{{ item }}", content: "{{ item }}"}, loop: [b, a]}
    - assemble: {src: "{{ top }}/parts", dest: "{{ top }}/whole", delimiter: "--"}
    - copy: {dest: "{{ top }}/set-id", content: first, mode: "4755", force: false}
    - copy: {dest: "{{ top }}/set-id", content: second, owner: plain}
    - command: {cmd: "tar -C {{ top }}/a -czf /tmp/tree.tgz tree", creates: /tmp/tree.tgz}
    - unarchive: {src: /tmp/tree.tgz, dest: "{{ top }}/unpacked", remote_src: true}
    - {stat: {path: "{{ top }}/link", follow: true}, register: seen}
    - {find: {paths: "{{ top }}", recurse: true, patterns: "[lo]*", get_checksum: true}, register: found}
    - {slurp: {src: "{{ top }}/{{ awkward }}"}, register: read}
    - {fetch: {src: "{{ top }}/large", dest: "{{ fetched }}", flat: true}, vars: {ansible_become: false}}
    - {tempfile: {suffix: .probe}, register: made}
    - file: {path: "{{ made.path }}", state: absent}
    - {command: {argv: [printf, "%s", "{{ awkward }}"], expand_argument_vars: false}, register: plain, changed_when: false}
    - {shell: {cmd: 'cat; echo "$WORD" >&2; exit 3', stdin: given, chdir: /tmp}, environment: {WORD: "{{ awkward }}"}, register: piped, failed_when: false}
    - {script: tell.sh 'two words', register: told}
    - raw: "echo out; echo err >&2"
      register: on_terminal
      failed_when: on_terminal.stdout != "out\r\nerr\r\n"
    - {shell: sleep 0.2; echo late, async: 30, poll: 1, register: late}
    - wait_for: {path: "{{ top }}/lines", search_regex: set}
    - wait_for: {port: 22, search_regex: OpenSSH}
    - get_url: {url: "{{ mirror }}/bin/runc", dest: "{{ top }}/runc", checksum: "sha256:{{ mirror }}/bin/runc.sha256", mode: "0755"}
    - {uri: {url: "{{ mirror }}/absent", status_code: 404}, register: answer}
    - debug:
        msg:
          - "{{ [seen.stat.size, seen.stat.gr_name, seen.stat.mode, seen.stat.checksum] }}"
          - "{{ found.files | sort(attribute='path') | map(attribute='checksum') }}"
          - "{{ [read.content, plain.stdout == awkward, piped.stdout, piped.stderr == awkward, piped.rc, told.stdout | trim, late.stdout, answer.msg] }}"
          - "{{ lookup('file', fetched) | length }} {{ lookup('pipe', 'stat -c %a ' ~ fetched | quote) }}"
