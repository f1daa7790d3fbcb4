ansible_user: admin
# Freshly installed machines have host keys that nobody has seen yet.
ansible_ssh_common_args: -o StrictHostKeyChecking=accept-new
