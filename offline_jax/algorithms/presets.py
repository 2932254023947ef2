"""Each algorithm's two presets, as changes to its declared settings. `docs/presets.md` says what each change adds."""

from typing import Any

from offline_jax.algorithms import BUILT_IN

PRESET_NAMES = ("default", "paper")
Values = dict[str, Any]

# These concern samplers alone, so added algorithms and the papers' settings have them too.
SAMPLING: Values = {"sampler.scoring": "episodes", "scaling.weighted": True}

CLONING: Values = {
    "steps": 20_000,
    "batch_size": 128,
    "agent.actor_hidden_sizes": (128, 128, 128),
    "agent.actor_rate": 2e-3,
    "agent.slowdown_steps": 5_000,
    "agent.average_share": 0.1,
    "agent.weight_decay": 0.1,
}
ACTOR_CRITIC: Values = CLONING | {
    "n_step": 0,
    "agent.critic_hidden_sizes": (64, 64),
    "agent.critic_layer_norm": True,
    "agent.critic_scale": 10.0,
    "agent.critic_rate": 1e-3,
    "agent.target_rate": 0.02,
    "agent.value_range": "clip",
}
CQL: Values = ACTOR_CRITIC | {
    "agent.balanced": True,
    "agent.penalty_rows": 20_000.0,
    "agent.num_actions": 1,
    "agent.gradient_draws": 1,
}
DEFAULTS: dict[str, Values] = {
    "bc": CLONING,
    "cql": CQL,
    "rc_cql": CQL
    | {
        "sampler.lift": "valuable",
        "sampler.power": 0.25,
        "agent.reweight_power": 0.1,
        "agent.rare_penalty_power": 0.25,
        "agent.rare_penalty_limit": 2.0,
        "agent.delta_scale": 0.01,
        "agent.behaviour_rate": 2e-3,
    },
    "bcq": ACTOR_CRITIC
    | {
        "agent.balanced": True,
        "agent.max_perturbation": 0.5,
        "agent.latent_limit": 0.25,
        "agent.min_weight": 1.0,
        "agent.actor_hidden_sizes": (128, 128),
        "agent.vae_hidden_sizes": (128, 128, 128),
        "agent.vae_rate": 2e-3,
        "agent.num_candidates": 2,
        "agent.num_policy_candidates": 10,
    },
    "td3_bc": ACTOR_CRITIC | {"agent.balanced": True, "agent.actor_every": 1},
    "rebrac": ACTOR_CRITIC | {"agent.balanced": True, "agent.actor_every": 1},
    "iql": ACTOR_CRITIC | {"agent.value_rate": 1e-3, "agent.expectile": 0.8, "agent.inverse_temperature": 10.0},
}

UNSCALED: Values = {"scaling.observations": False, "scaling.rewards": False}
PAPER_CQL: Values = UNSCALED | {"agent.action_margin": 1.0}
PAPERS: dict[str, Values] = {
    "cql": PAPER_CQL,
    "rc_cql": PAPER_CQL,
    "td3_bc": {"scaling.rewards": False},
    "rebrac": UNSCALED | {"batch_size": 1024},
    "iql": {"scaling.observations": False},  # its authors rescale the rewards too, by the spread of the returns
}


def preset_values(algorithm: str, preset: str) -> Values:
    """Returns a preset's changes by dotted key. An added algorithm keeps the settings that it declares."""
    if algorithm not in BUILT_IN:
        return SAMPLING
    own = {"steps": 1_000_000} | PAPERS.get(algorithm, UNSCALED) if preset == "paper" else DEFAULTS.get(algorithm, {})
    return SAMPLING | {"agent.value_range": "report"} | own
