def pytest_collection_modifyitems(items):
    """Each model's second precision comes after the first has filled the compile cache."""
    items.sort(key=lambda item: "fp16" in item.name and "exports" not in item.path.name)
