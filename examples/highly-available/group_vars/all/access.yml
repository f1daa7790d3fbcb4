ansible_user: deploy
ansible_ssh_private_key_file: ~/.ssh/deploy
ansible_ssh_common_args: -o ProxyJump=deploy@bastion.example.com
