# shellcheck shell=bash
# Container images made from the lab's binaries: archives in the mirror, and the registry's storage.

PAUSE_TAG=3.10.1
# Like the real pause, it exits at once if it has an argument. `kubeadm upgrade` runs it with -v as a health check.
# shellcheck disable=SC2016 # the container's shell expands it
PAUSE_COMMAND='["busybox","sh","-c","[ $# = 0 ] || exit 0; exec busybox sleep 2147483647","pause"]'

# make_kubernetes_images VERSION: makes the control plane's and kube-proxy's images. It also gives the lab's pause and
# CoreDNS the tags that this release's kubeadm asks for.
make_kubernetes_images() {
  local part wanted
  for part in kube-apiserver kube-controller-manager kube-scheduler; do
    image "registry.k8s.io/$part:v$1" "\"Cmd\":[\"$part\"]" "$OUT/mirror/bin/$part"
  done
  make_kube_proxy_image "$1"
  wanted=$("$OUT/mirror/bin/kubeadm" config images list --kubernetes-version "$1")
  add_tag "pause:$PAUSE_TAG" "$(grep -o 'pause:.*' <<<"$wanted")"
  add_tag coredns:lab "$(grep -o 'coredns/coredns:.*' <<<"$wanted")"
}

# add_tag NAME:TAG OTHER_NAME:OTHER_TAG: gives an image in the registry another name.
add_tag() {
  local repositories=$BUILD/registry/docker/registry/v2/repositories
  local from=$repositories/${1%:*} to=$repositories/${2%:*}
  [[ ! -e $to/_manifests/tags/${2#*:} ]] || return 0
  mkdir -p "$to"
  [[ $from == "$to" ]] || cp -r "$from"/{_layers,_manifests} "$to"
  cp -r "$from/_manifests/tags/${1#*:}" "$to/_manifests/tags/${2#*:}"
}

make_images() {
  local bin=$BUILD/mirror/bin tools=$BUILD/tools applet root=$BUILD/scratch/busybox
  image "registry.k8s.io/pause:$PAUSE_TAG" "\"Entrypoint\":$PAUSE_COMMAND" "$tools/bin/busybox"
  image "registry.k8s.io/etcd:$(version etcd)-0" '"Cmd":["etcd"]' "$bin"/{etcd,etcdctl,etcdutl}
  image docker.io/library/nginx:lab \
    '"Entrypoint":["nginx","-g","daemon off; load_module /usr/local/bin/ngx_stream_module.so;"]' \
    "$tools/usr/sbin/nginx" "$tools/usr/lib/nginx/modules/ngx_stream_module.so"
  image docker.io/library/haproxy:lab '"Entrypoint":["haproxy","-db","-f","/usr/local/etc/haproxy/haproxy.cfg"]' \
    "$tools/usr/sbin/haproxy"
  image registry.k8s.io/coredns:lab '"Entrypoint":["coredns"]' "$bin/coredns"
  make_kubernetes_images "$(version kubernetes)"
  mkdir -p "$root/bin"
  for applet in $("$tools/bin/busybox" --list); do ln -s /usr/local/bin/busybox "$root/bin/$applet"; done
  image registry.k8s.io/busybox:lab '"Cmd":["sh"]' "$tools/bin/busybox"
}

# make_kube_proxy_image VERSION: kube-proxy runs iptables, which loads an extension for each kind of rule.
make_kube_proxy_image() {
  local root=$OUT/scratch/kube-proxy name
  mkdir -p "$root"/usr/{local/bin,lib/x86_64-linux-gnu}
  cp -a "$BUILD"/base/usr/lib/x86_64-linux-gnu/{xtables,libm.so.6} "$root/usr/lib/x86_64-linux-gnu/"
  for name in {iptables,ip6tables}{,-save,-restore}; do ln -s xtables-nft-multi "$root/usr/local/bin/$name"; done
  image "registry.k8s.io/kube-proxy:v$1" '"Cmd":["kube-proxy"]' \
    "$OUT/mirror/bin/kube-proxy" "$BUILD"/base/usr/sbin/{xtables-nft-multi,conntrack}
}

# image REFERENCE CONFIG FILE...: makes an image of those programs and the libraries that they load.
# It also holds whatever is already in scratch/NAME, where NAME is the image's name without its registry and tag.
image() {
  local reference=$1 config=$2 name root dir file library digest; shift 2
  name=${reference%:*} name=${name##*/}
  root=$OUT/scratch/$name dir=$OUT/scratch/$name.image
  mkdir -p "$dir" "$root"/{usr/local/bin,tmp,run,etc,var/lib/nginx,lib64,lib/x86_64-linux-gnu} "$OUT/mirror/images"
  chmod 1777 "$root/tmp"
  cp "$BUILD"/base/etc/{passwd,group} "$root/etc/"
  cp "$BUILD/base/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" "$root/lib64/"
  for file; do
    ln "$file" "$root/usr/local/bin/"
    # The loader fails on a static program, which needs no library.
    for library in $(run_unpacked --list "$file" 2>/dev/null | grep -o "$BUILD/[^ ]*" || true); do
      cp -L "$library" "$root/lib/x86_64-linux-gnu/"
    done
  done
  tar -C "$root" -cf "$dir/layer.tar" .
  digest=$(sha256 "$dir/layer.tar")
  {
    printf '{"architecture":"amd64","os":"linux","config":{%s,"Env":["PATH=/usr/local/bin:/bin"]},' "$config"
    printf '"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' "$digest"
  } >"$dir/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$reference" >"$dir/manifest.json"
  tar -C "$dir" -cf "$OUT/mirror/images/$name.tar" manifest.json config.json layer.tar
  register "${reference#*/}" "$dir" "$digest"
}

# register NAME:TAG DIR LAYER_DIGEST: writes the image straight into the registry's storage, so that `serve` has
# nothing to push.
register() {
  local repository=$BUILD/registry/docker/registry/v2/repositories/${1%:*}
  local type=application/vnd.oci.image config layer manifest
  config=$(store_blob "$2/config.json" "$repository/_layers")
  layer=$(store_blob "$2/layer.tar" "$repository/_layers" "$3")
  {
    printf '{"schemaVersion":2,"mediaType":"%s",' "$type.manifest.v1+json"
    printf '"config":{"mediaType":"%s","digest":"%s","size":%s},' \
      "$type.config.v1+json" "$config" "$(stat -c %s "$2/config.json")"
    printf '"layers":[{"mediaType":"%s","digest":"%s","size":%s}]}' \
      "$type.layer.v1.tar" "$layer" "$(stat -c %s "$2/layer.tar")"
  } >"$2/oci.json"
  manifest=$(store_blob "$2/oci.json" "$repository/_manifests/revisions")
  mkdir -p "$repository/_manifests/tags/${1#*:}/current"
  printf %s "$manifest" >"$repository/_manifests/tags/${1#*:}/current/link"
}

# store_blob FILE LINKS [DIGEST]: stores the file, links it under LINKS and prints its digest.
store_blob() {
  local digest blob
  digest=${3:-$(sha256 "$1")}
  blob=$BUILD/registry/docker/registry/v2/blobs/sha256/${digest:0:2}/$digest
  mkdir -p "$blob" "$2/sha256/$digest"
  ln -f "$1" "$blob/data"
  printf sha256:%s "$digest" | tee "$2/sha256/$digest/link"
}
