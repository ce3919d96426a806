"""Trains a perceptron in JAX: XLA's own allocator, threads and compiled modules."""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
import digest
import jax
import jax.numpy as jnp
import numpy as np

random = np.random.default_rng(0)
weights = [jnp.asarray(random.normal(0, 0.05, (256, 256)), jnp.float32) for _ in range(4)]


def loss(weights: list[jax.Array], batch: jax.Array) -> jax.Array:
    hidden = batch
    for weight in weights:
        hidden = jnp.tanh(hidden @ weight)
    return jnp.mean((hidden - batch) ** 2)


@jax.jit
def step(weights: list[jax.Array], batch: jax.Array) -> list[jax.Array]:
    return [weight - 0.1 * slope for weight, slope in zip(weights, jax.grad(loss)(weights, batch), strict=True)]


for _ in range(30):
    weights = step(weights, jnp.asarray(random.normal(size=(128, 256)), jnp.float32))
assert jax.default_backend() == "gpu"
digest.show(*map(np.asarray, weights))
