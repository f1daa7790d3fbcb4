# Each of these tasks fails under the releases that lack its parameter.
- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: mkdir data settings && echo café >data/word && echo 'colour:' red >settings/one.yml
    - {find: {paths: data, get_checksum: true, checksum_algorithm: sha256}, register: found}
    - {find: {paths: data, get_checksum: true, checksum: md5}, register: aliased}
    - {stat: {path: data/word, get_selinux_context: true}, register: context}
    - {slurp: {src: data/word, armor: false}, register: bare}
    - {include_vars: {dir: settings, extensions: yml, ignore_unknown_extensions: true}}
    - tempfile: {path: ., prefix: data/}
    - yum_repository: {name: a, description: a, baseurl: "file:///a", reposdir: out, keepcache: "1", mode: "0644"}
    - yum_repository: {name: b, description: b, baseurl: "file:///b", reposdir: out, protect: true, mode: "0644"}
    - {uri: {url: "http://127.0.0.1:1/", follow_redirects: "no", creates: data}}
    - {git: {repo: data, dest: clone, gpg_whitelist: [key], update: false, clone: false}, register: listed}
    - copy:
        dest: out/seen.txt
        content: |
          found {{ found.files[0].checksum | default('refused') }}
          aliased {{ aliased.files[0].checksum | default('refused') }}
          context {{ context.stat.selinux_context is defined }}
          bare {{ [bare.content | default('refused'), bare.encoding | default('refused')] }}
          colour {{ colour | default('unset') }}
          whitelist {{ 'gpg_whitelist' in listed.msg | default('') }}
