class FilterModule:
    def filters(self):
        return {"doubled": lambda number, times=2: number * times}
