"""What a rule is called in results and messages."""


def rule_name(rule: object) -> str:
    kind = rule if isinstance(rule, type) else type(rule)
    name = kind.__dict__.get("name")
    return name if name and isinstance(name, str) else kind.__name__
