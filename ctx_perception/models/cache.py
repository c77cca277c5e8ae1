from ctx_perception.runtime.cache import cache_dir  # noqa: F401
