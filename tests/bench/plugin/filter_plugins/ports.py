def shifted(by, ports):
    return {name: port + by for name, port in ports.items()}


class FilterModule:
    def filters(self):
        return {"shifted": shifted}
