# The provisioner keeps the names in machines.auto.tfvars.json, which belongs with the state.
variable "machines" {
  type    = set(string)
  default = []
}

module "machine" {
  source   = "./machine"
  for_each = var.machines
  name     = each.key
}

output "machines" {
  value = {
    for name, machine in module.machine :
    name => try({ address = machine.address, host_key = machine.host_key }, {})
  }
}
