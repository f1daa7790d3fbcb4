import datetime
from collections.abc import Mapping

from jinja2 import pass_context, pass_environment


def kind(value):
    kinds = [(bool, "bool"), (int, "int"), (float, "float"), (str, "text"), (Mapping, "map"), (list, "list")]
    kinds += [(datetime.date, "date"), (type(None), "none")]
    return next(name for one, name in kinds if isinstance(value, one))


@pass_context
def variable(context, name):
    return context[name]


@pass_environment
def upper(environment, text):
    return environment.filters["upper"](text)


class FilterModule:
    def filters(self):
        return {
            "kind": kind,
            "same": lambda value: value,
            "variable": variable,
            "upper_through_jinja": upper,
            "backwards": lambda text: str(text)[::-1],
            "pairs": lambda count: ((n, n * n) for n in range(count)),
            "large": lambda _: 2**70,
            "needs_text": lambda text: text.strip(),
        }
