from latentbench import hookimpl


@hookimpl
def register_models() -> dict[str, str]:
    """Return import strings, so that listing the models does not import them."""
    return {"example": "latentbench_example.model:ExampleModel"}
