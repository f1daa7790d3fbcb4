from ansible_collections.acme.site.plugins.module_utils.text import tagged


class FilterModule:
    def filters(self):
        return {"tag": tagged}
