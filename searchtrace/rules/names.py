"""What a rule is called in results and messages, and whose it is."""


def rule_name(rule: object) -> str:
    kind = rule if isinstance(rule, type) else type(rule)
    name = kind.__dict__.get("name")
    return name if name and isinstance(name, str) else kind.__name__


def is_built_in(rule: object) -> bool:
    """A user's subclass of a built-in rule is not."""
    return type(rule).__module__.startswith("searchtrace.")
