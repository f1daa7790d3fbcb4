- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        cd out
        echo key >key; chmod 600 key; touch -t 202001020304 key
        echo target >target; ln -s target link; ln -s nowhere dangling; ln -s followed through; echo old >followed
        echo key >same; chmod 640 same; echo old >given; echo old >symbolic; mkfifo ../pipe; ln -s unmade dangling-followed
    - copy: {remote_src: true, src: out/key, dest: "out/{{ item }}"}
      loop: [new, link, dangling, same]
    - copy: {remote_src: true, src: out/key, dest: out/through, follow: true}
    - copy: {content: x, dest: out/dangling-followed, follow: true}
    - copy: {remote_src: true, src: out/key, dest: out/given, mode: "0640"}
    - copy: {remote_src: true, src: out/key, dest: out/symbolic, mode: u+x}
    - copy: {remote_src: true, src: out/key, dest: out/preserved, mode: preserve}
    - copy: {content: x, dest: out/content, mode: preserve}
    - copy: {remote_src: true, src: pipe, dest: out/target}
      ignore_errors: true
    - shell: cd out; find . -type f ! -newer key | sort >../times; mv ../times .
