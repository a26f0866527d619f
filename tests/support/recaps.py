"""What a playbook's result says of one board."""


def counts(result):
    """The recap's counts that are not 0."""
    return {name: count for name, count in result["recap"].items() if count}


def said(result):
    """The messages of the debug tasks that ran."""
    ran = (task for task in result["tasks"] if task["action"] == "debug" and task["status"] == "ok")
    return [task["result"]["msg"] for task in ran]
