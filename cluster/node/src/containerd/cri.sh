# shellcheck shell=sh
# cri SERVICE/METHOD [CURL_OPTION...]: calls containerd's CRI over gRPC, with the request on standard
# input. crictl is often absent, and ctr ignores the CRI's settings.
cri() {
  method=$1
  shift
  curl -q -s --noproxy '*' --unix-socket "$SOCKET" --http2-prior-knowledge -H content-type:application/grpc \
    -H te:trailers --data-binary @- "$@" "http://localhost/runtime.v1.$method"
}
# lacks_image REQUEST: whether containerd says that it lacks the image. REQUEST is in octal escapes.
# For an absent image the reply is an empty message, which is only its header of five bytes.
lacks_image() {
  # shellcheck disable=SC2059 # the request consists of octal escapes
  [ "$(printf "$1" | cri ImageService/ImageStatus -m 10 -o - | wc -c)" = 5 ]
}
