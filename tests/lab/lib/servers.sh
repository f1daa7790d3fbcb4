# shellcheck shell=bash
# The servers on the bridge's address: files, the registry, the upstream stand-ins, the proxy and the API load balancer.

# start_server NAME PORT PROGRAM [ARGUMENT...]: PROGRAM is a path in the unpacked tools.
start_server() {
  spawn "$STATE/servers/$1" run_server "$BUILD/tools/$3" "${@:4}"
  await_daemon "$STATE/servers/$1" 30 listening "$2"
}

run_server() {
  use_lab_network
  use_loader
  detach "${ENTER[@]}" "${LOADER[@]}" "$@"
}

listening() { [[ -n $(in_network ss -Hltn "sport = $1") ]]; }

stop_servers() {
  local file
  for file in "$STATE"/servers/*.pid; do terminate "${file%.pid}"; done
}

# Starts the image registry. Hosts reach it only through nginx, which logs the requests.
start_registry() {
  cat >"$STATE/servers/registry.yml" <<END
version: 0.1
log: {level: warn, accesslog: {disabled: true}}
storage:
  filesystem: {rootdirectory: $BUILD/registry}
  maintenance: {readonly: {enabled: true}, uploadpurging: {enabled: false}}
http: {addr: "127.0.0.1:5001"}
END
  start_server registry 5001 usr/bin/docker-registry serve "$STATE/servers/registry.yml"
}

start_web() {
  local dir=$STATE/servers login
  login=$(printf lab:pull-pa55word | base64)
  cat >"$dir/web.conf" <<END
daemon off;
master_process off;
user root;
pid $dir/web.nginx;
events { worker_connections 4096; }
http {
  log_format lab '\$remote_addr \$request_method \$scheme://\$http_host\$request_uri \$status \$body_bytes_sent';
  access_log $STATE/http.log lab;
$(printf "  %s_temp_path $dir/web.tmp;\n" client_body proxy fastcgi uwsgi scgi)
  default_type application/octet-stream;
  sendfile on;
  proxy_buffering off;
  proxy_set_header Host \$http_host;
  ssl_protocols TLSv1.2 TLSv1.3;
  ssl_certificate $BUILD/tls/server.crt;
  ssl_certificate_key $BUILD/tls/server.key;
  server {
    listen $BRIDGE:8080;
    root $STATE/mirror;
  }
  server {
    listen $BRIDGE:443 ssl;
    server_name dl.k8s.io;
    root $STATE/mirror/dl.k8s.io;
  }
  server {
    listen $BRIDGE:443 ssl;
    server_name github.com;
    root $STATE/mirror/github.com;
    # GitHub answers a download with a redirect, which clients must follow.
    if (\$args = "") { return 302 \$uri?asset; }
  }
  server {
    listen $BRIDGE:5000;
    listen $BRIDGE:443 ssl;
    server_name registry.k8s.io;
    location / { proxy_pass http://127.0.0.1:5001; }
  }
  # The same registry behind a login: by a token, as Docker Hub and Harbor do it, and by basic authentication.
  server {
    listen $BRIDGE:5002;
    add_header WWW-Authenticate 'Bearer realm="http://$BRIDGE:5002/token",service="lab"' always;
    location /token {
      if (\$http_authorization != "Basic $login") { return 401; }
      return 200 '{"token": "lab-registry-token"}';
    }
    location / {
      if (\$http_authorization != "Bearer lab-registry-token") { return 401; }
      proxy_pass http://127.0.0.1:5001;
    }
  }
  server {
    listen $BRIDGE:5003;
    add_header WWW-Authenticate 'Basic realm="lab"' always;
    if (\$http_authorization != "Basic $login") { return 401; }
    location / { proxy_pass http://127.0.0.1:5001; }
  }
}
END
  start_server web 5000 usr/sbin/nginx -e stderr -c "$dir/web.conf"
}

start_proxy() {
  cat >"$STATE/servers/proxy.conf" <<END
Listen $BRIDGE
Port 3128
MaxClients 1000
Timeout 600
LogFile "$STATE/proxy.log"
LogLevel Connect
END
  start_server proxy 3128 usr/bin/tinyproxy -d -c "$STATE/servers/proxy.conf"
  # Drop the proxy's startup messages, so that its log holds only requests.
  : >"$STATE/proxy.log"
}

# start_balancer HOST...: starts a load balancer in front of those hosts' API servers.
start_balancer() {
  local host
  terminate "$STATE/servers/balancer"
  {
    cat <<END
global
  maxconn 2000
listen api
  bind $BRIDGE:6443
  mode tcp
  timeout connect 1s
  timeout check 10s
  timeout client 1h
  timeout server 1h
  retries 3
  option redispatch 1
  option httpchk GET /healthz
  default-server check check-ssl verify none inter 1s rise 1 fall 3 on-marked-down shutdown-sessions
END
    for host; do echo "  server $host $(lab_address "$host"):6443"; done
  } >"$STATE/servers/balancer.conf"
  start_server balancer 6443 usr/sbin/haproxy -db -f "$STATE/servers/balancer.conf"
}

# Starts the servers that are not running. Running ones are left alone, so that their downloads are not interrupted.
start_servers() {
  local server
  open_instance
  for server in registry web proxy; do alive "$STATE/servers/$server" || "start_$server"; done
}

lab_serve() { exclusively start_servers; }

# start_publisher DIR: serves a copy that `muster mirror` made, with the nginx.conf that is in it.
start_publisher() {
  terminate "$STATE/servers/publisher"
  start_server publisher "$(sed -n 's/^ *listen \(.*\);/\1/p' "$1/nginx.conf")" usr/sbin/nginx \
    -e stderr -p "$1" -c nginx.conf -g 'daemon off; master_process off; user root;'
}

lab_publish() { exclusively start_publisher "$(realpath "$1")"; }
