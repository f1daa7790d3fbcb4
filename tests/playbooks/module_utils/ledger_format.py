from ansible.module_utils.common.text.converters import to_text


def entry_for(count):
    return to_text(f"count is {count} \N{EURO SIGN}\n")
