# shellcheck shell=sh
# Has containerd pull the image that REQUEST names, unless it has it. gRPC puts an error in a header.
for _ in 1 2; do
  lacks_image "$REQUEST" || exit 0
  # shellcheck disable=SC2059 # the request consists of octal escapes
  headers=$(printf "$REQUEST" | cri ImageService/PullImage -m "$SECONDS_EACH" -D - -o /dev/null)
  lacks_image "$REQUEST" || exit 0
  sleep 1
done
field error; printf '%s\n' "$headers" | sed -n 's/^grpc-message: //p'
