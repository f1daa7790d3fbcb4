from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

DOCUMENTATION = """
name: greet
short_description: greets
options:
  word:
    description: the greeting
    default: hello
    vars: [{name: greet_word}]
  mark:
    description: what ends it
    default: "."
    ini: [{section: greet, key: mark}]
"""


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        self.set_options(var_options=variables, direct=kwargs)
        if "nobody" in terms:
            raise AnsibleError("there is nobody to greet")
        return [f"{self.get_option('word')} {term}{self.get_option('mark')}" for term in terms]
