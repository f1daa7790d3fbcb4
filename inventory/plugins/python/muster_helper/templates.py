"""Filters, tests and lookups."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar
from jinja2 import Environment, TemplateSyntaxError, Undefined
from jinja2.runtime import Context, missing

from . import controller, releases, search
from .values import Encoded, RemoteMap
from .variables import Variables


class EvaluatedContext(Context):
    """The context of a filter that asks for one. muster evaluates each variable that it reads."""

    variables: RemoteMap

    def resolve_or_missing(self, key: str) -> Any:
        return self.variables.get(key, self.environment.globals.get(key, missing))

    def __contains__(self, name: str) -> bool:
        return name in self.variables

    def get_all(self) -> Any:
        return self.variables


@functools.cache
def shared_templar(folder: str) -> Any:
    """Making one takes far longer than a call of a filter."""
    return Templar(loader=controller.data_loader(folder))


def first_undefined(plugin: Any, arguments: list[Any]) -> list[Any]:
    found = (argument for argument in arguments if isinstance(argument, Undefined))
    return list(found)[:1] if releases.refuses_undefined(plugin) else []


def apply(
    kind: str,
    name: str,
    arguments: list[Any],
    named: dict[str, Any],
    evaluated: RemoteMap,
    written: RemoteMap,
    folder: str,
) -> Any:
    plugin = search.function_of(kind, name)
    if undefined := first_undefined(plugin, [*arguments, *named.values()]):
        return undefined[0]
    templar = shared_templar(folder)
    templar.available_variables = Variables(written)
    function = plugin.j2_function
    if wanted := getattr(function, "jinja_pass_arg", None):
        context = EvaluatedContext(templar.environment, {}, None, {})
        context.variables = evaluated
        given = {"context": context, "eval_context": context.eval_ctx, "environment": templar.environment}
        arguments = [given[wanted.name], *arguments]
    with releases.inside_template(templar, plugin):
        result = function(*arguments, **named)
        return bool(result) if kind == "test" else Encoded(result)


def apply_to_each(inputs: list[Any], arguments: list[Any], **others: Any) -> list[Any]:
    """Returns the results up to the first input that fails."""
    results = []
    with contextlib.suppress(BaseException):
        for value in inputs:
            results.append(apply("filter", arguments=[value, *arguments], **others))
    return results


def look_up(name: str, arguments: list[Any], named: dict[str, Any], written: RemoteMap, folder: str) -> Any:
    loader = controller.data_loader(folder)
    variables = Variables(written)
    templar = Templar(loader=loader, variables=variables)
    plugin = search.loader_of("lookup").get(name, loader=loader, templar=templar)
    if undefined := first_undefined(plugin, [*arguments, *named.values()]):
        return undefined
    with releases.inside_template(templar, plugin), controller.own_environment():
        found = plugin.run(arguments, variables=variables, **named)
        if isinstance(found, str) or not isinstance(found, Sequence):
            raise AnsibleError(f"it must return a list, not {type(found).__name__}")
        return Encoded(list(found))


def is_invalid(template: str) -> bool:
    """Ansible changes backslashes before Jinja reads the text, so with one nothing is known."""
    try:
        Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"]).parse(template)
    except TemplateSyntaxError:
        return "\\" not in template
    return False
