"""What the package knows of Triton's objects. It never imports Triton."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._results import NoConfiguration

if TYPE_CHECKING:
    from ._client import Client

LAUNCH_KEYS = ("num_warps", "num_ctas", "shared", "tmem_size", "launch_cooperative_grid")
# The errors after which the autotuner itself passes over a configuration.
UNBUILDABLE = ("CompileTimeAssertionFailure", "OutOfResources", "PTXASError")


def parts(compiled: Any) -> tuple[bytes, bytes, str]:
    """The name, the binary and the metadata as JSON. Unlike n_regs, they need no GPU."""
    try:
        metadata, target = compiled.metadata, compiled.metadata.target
        launch = {key: getattr(metadata, key, None) for key in LAUNCH_KEYS}
        launch = {key: value for key, value in launch.items() if value is not None}
        launch["target"] = {"backend": target.backend, "warp_size": target.warp_size}
        binary = compiled.asm["hsaco" if target.backend == "hip" else "cubin"]
        return f"<triton {metadata.name}>".encode(), bytes(binary), json.dumps(launch)
    except (AttributeError, KeyError):
        raise TypeError(
            "from_triton() takes what triton.compile(), warmup() or a launch returns for an "
            f"NVIDIA or AMD GPU, not {type(compiled).__name__}"
        ) from None


def _implied_arguments(compiled: Any) -> dict[str, Any]:
    """The defaults, and the constants that heuristics chose. A grid function may use both."""
    parameters, constants = compiled.src.fn.params, compiled.src.constants
    return {
        **{one.name: one.default for one in parameters if one.has_default},
        **{parameters[path[0]].name: value for path, value in constants.items() if len(path) == 1},
    }


def pruner(client: Client, function: Any, query: Mapping[str, Any]) -> Callable[..., list[Any]]:
    if not hasattr(function, "warmup") or hasattr(function, "configs"):
        raise TypeError("triton_pruner() takes the @triton.jit function that the autotuner wraps")

    def objection(config: Any, positional: Mapping[str, Any], keywords: Mapping[str, Any]) -> str:
        keywords = {**keywords, **config.all_kwargs()}
        # A hook may shape a tensor descriptor, and so the code. Only a launch runs hooks.
        if not keywords.pop("warmup", True) and config.pre_hook:
            config.pre_hook({**positional, **keywords})
        try:
            compiled = function.warmup(*positional.values(), **keywords)
        except Exception as error:
            if type(error).__name__ not in UNBUILDABLE:
                raise
            return f"does not compile ({type(error).__name__})"
        grid = keywords.pop("grid")
        if callable(grid):
            grid = grid({**_implied_arguments(compiled), **positional, **keywords})
        if 0 in grid:  # Triton skips such a launch
            return ""
        share = {**query, "kernel": client.from_triton(compiled), "programs": tuple(grid)}
        if callable(share.get("device")):
            share["device"] = share["device"]()
        answer = client.fit(**share)
        if answer:
            return ""
        summary = (
            f"{answer.verdict}: grid {tuple(grid)}, room for {answer.capacity_programs} programs"
        )
        return "; ".join([summary, *answer.notes])

    def prune(configs: Sequence[Any], named_args: Mapping[str, Any], /, **kwargs: Any) -> list[Any]:
        objections = [(config, objection(config, named_args, kwargs)) for config in configs]
        kept = [config for config, why in objections if not why]
        if not kept:
            lines = "".join(f"\n  {config}: {why}" for config, why in objections)
            raise NoConfiguration(f"no configuration's grid is known to fit:{lines}")
        return kept

    return prune
