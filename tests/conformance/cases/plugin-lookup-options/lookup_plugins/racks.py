from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        hosts = variables["groups"][terms[0]]
        return [variables["hostvars"][host]["rack"] for host in hosts] + [self._templar.template(variables["late"])]
