# One machine. Put your cloud's resource in place of the lab's host.
variable "name" {
  type = string
}

resource "terraform_data" "host" {
  input = var.name

  provisioner "local-exec" {
    command = "lab outside lab up ${self.input} && lab address ${self.input} >${self.input}.address"
  }

  provisioner "local-exec" {
    when    = destroy
    command = "lab outside lab down ${self.input} && rm -f ${self.input}.address"
  }
}

output "address" {
  value = trimspace(try(file("${terraform_data.host.output}.address"), ""))
}

# A line of the machine's /etc/ssh/ssh_host_*_key.pub, if the cloud tells it or your user data sets it.
output "host_key" {
  value = null
}
