class TestModule:
    def tests(self):
        return {"multiple_of": lambda number, factor: number % factor == 0}
