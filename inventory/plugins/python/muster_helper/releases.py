"""What differs between the installed releases of ansible-core: 2.19 replaced its templates and its marks on text."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.parsing.vault import VaultLib
from ansible.release import __version__

HAS_TAGS = tuple(map(int, __version__.split(".")[:2])) >= (2, 19)

if HAS_TAGS:
    from ansible._internal._datatag._tags import TrustedAsTemplate
    from ansible._internal._templating import _jinja_bits, _jinja_plugins, _lazy_containers
    from ansible._internal._templating._engine import TemplateOptions
    from ansible._internal._templating._jinja_common import JinjaCallContext, UndefinedMarker
    from ansible._internal._templating._utils import Omit, TemplateContext
    from ansible.parsing.vault import EncryptedString, VaultSecretsContext

    _TRUST = TrustedAsTemplate()
else:
    from ansible.parsing.yaml.objects import (
        AnsibleMapping,
        AnsibleSequence,
        AnsibleUnicode,
        AnsibleVaultEncryptedUnicode,
    )
    from ansible.template import AnsibleUndefined
    from ansible.utils.unsafe_proxy import AnsibleUnsafeText

# The value of `omit`, where it is an object and not a variable.
OMIT = Omit if HAS_TAGS else object()


def trusted(text: str, is_written: bool) -> Any:
    """Text that may be a template. `is_written` says that it is as a file has it."""
    if HAS_TAGS:
        return _TRUST.tag(text)
    return AnsibleUnicode(text) if is_written else text


def untrusted(text: str) -> Any:
    return text if HAS_TAGS else AnsibleUnsafeText(text)


def is_untrusted(text: str) -> bool:
    if HAS_TAGS:
        return "{" in text and not TrustedAsTemplate.is_tagged_on(text)
    return hasattr(text, "__UNSAFE__")


def written_list(items: list[Any]) -> Any:
    return items if HAS_TAGS else AnsibleSequence(items)


def written_map(entries: dict[Any, Any]) -> Any:
    return entries if HAS_TAGS else AnsibleMapping(entries)


def undefined(reason: str, name: str | None) -> Any:
    if HAS_TAGS:
        return UndefinedMarker(hint=reason, name=name, _no_template_source=True)
    return AnsibleUndefined(hint=reason, name=name)


def encrypted(ciphertext: str) -> Any:
    if HAS_TAGS:
        return EncryptedString(ciphertext=ciphertext)
    value = AnsibleVaultEncryptedUnicode(ciphertext)
    value.vault = VaultLib()
    return value


def ciphertext_of(value: object) -> str | None:
    if not isinstance(value, EncryptedString if HAS_TAGS else AnsibleVaultEncryptedUnicode):
        return None
    text = value._ciphertext
    return text.decode() if isinstance(text, bytes) else str(text)


def prepare_templates(variables_type: type, other_types: list[type], secrets: list[Any]) -> None:
    """Lets Ansible's templates read muster's variables one at a time. They would copy a dictionary whole."""
    if not HAS_TAGS:
        return
    VaultSecretsContext.initialize(VaultSecretsContext(secrets))
    _lazy_containers.register_known_types(variables_type, *other_types)
    original = _jinja_bits._flatten_and_lazify_vars

    def layers_of(variables: Any) -> Any:
        if isinstance(variables, _TemplatedOnAccess):
            return [variables]
        return [_TemplatedOnAccess(variables)] if isinstance(variables, variables_type) else original(variables)

    _jinja_bits._flatten_and_lazify_vars = layers_of


class _TemplatedOnAccess(Mapping[str, Any]):
    def __init__(self, variables: Any) -> None:
        self.variables = variables

    def __getitem__(self, name: str) -> Any:
        return _lazy_containers.lazify_container({name: self.variables[name]})[name]

    def __contains__(self, name: object) -> bool:
        return name in self.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)


@contextlib.contextmanager
def inside_template(templar: Any, plugin: Any) -> Iterator[None]:
    """The state that a filter, test or lookup may count on, since Ansible calls one only from a template."""
    if not HAS_TAGS:
        yield
        return
    with (
        TemplateContext(template_value="", templar=templar._engine, options=TemplateOptions.DEFAULT),
        JinjaCallContext(accept_lazy_markers=plugin.accept_lazy_markers),
        _jinja_plugins._LookupContext(invoked_as_with=False),
    ):
        yield


def refuses_undefined(plugin: Any) -> bool:
    """Whether an undefined argument becomes the result, without a call of the plugin."""
    return HAS_TAGS and not plugin.accept_args_markers
